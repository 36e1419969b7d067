CREATE TABLE edges (
    id1 bigint, id2 bigint, time bigint NOT NULL, atype smallint, data bytea NOT NULL,
    PRIMARY KEY (id1, atype, id2)
);
CREATE INDEX ON edges (id1, atype, time DESC, id2);
CREATE TABLE counts (id1 bigint, count bigint NOT NULL, atype smallint, PRIMARY KEY (id1, atype));
CREATE TABLE objects (id bigint PRIMARY KEY, version bigint NOT NULL, data bytea NOT NULL);

CREATE FUNCTION add_edge(a bigint, kind smallint, b bigint, at bigint, payload bytea, paired bool)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    created bool;
BEGIN
    INSERT INTO edges VALUES (a, b, at, kind, payload)
        ON CONFLICT (id1, atype, id2) DO UPDATE SET time = at, data = payload
        RETURNING xmax = 0 INTO created;
    IF created THEN
        INSERT INTO counts VALUES (a, 1, kind)
            ON CONFLICT (id1, atype) DO UPDATE SET count = counts.count + 1;
    END IF;
    IF paired THEN
        PERFORM add_edge(b, (kind + 1)::smallint, a, at, payload, false);
    END IF;
END $$;

CREATE FUNCTION delete_edge(a bigint, kind smallint, b bigint, paired bool)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM edges WHERE id1 = a AND atype = kind AND id2 = b;
    IF FOUND THEN
        UPDATE counts SET count = count - 1 WHERE id1 = a AND atype = kind;
    END IF;
    IF paired THEN
        PERFORM delete_edge(b, (kind + 1)::smallint, a, false);
    END IF;
END $$;
