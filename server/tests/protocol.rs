//! The commands, as a client sees them.

mod common;

use common::{Server, assocdb, cli, social, text};

#[test]
fn the_five_queries_and_the_writes_have_their_reply_shapes() {
    let (server, _dir) = social(&[]);
    server.client().script(
        "OBJ.ADD user ID 007 FIELDS name Ada           => 7
         OBJ.GET 7                                     => [user 1 [name Ada karma 0]]
         OBJ.GET 8                                     => $-1
         HELLO 3                                       => {server assocdb version ...
         OBJ.GET 8                                     => _
         OBJ.UPDATE 7 UNSET name ifversion 1 FIELDS karma -3 => 2
         OBJ.GET 7                                     => [user 2 {karma -3}]
         ASSOC.ADD 1 follows 3 10                      => :1
         assoc.add 1 follows 2 10 FIELDS note FIELDS   => :1
         ASSOC.ADD 1 follows 4 5 XX                    => :0
         ASSOC.ADD 1 follows 4 5 NX                    => :1
         ASSOC.ADD 1 follows 4 5 GT                    => :0
         ASSOC.ADD 1 follows 4 5 GE                    => :2
         ASSOC.COUNT 1 follows                         => :3
         ASSOC.RANGE 1 follows 0 2                     => [[2 10 {note FIELDS}] [3 10 {}]]
         ASSOC.RANGE 4 followed_by 0 9                 => [[1 5 {}]]
         ASSOC.TIMERANGE 1 follows 9 -Infinity 9       => [[4 5 {}]]
         ASSOC.TIMERANGE 1 follows -inf -inf 9         => []
         ASSOC.GET 1 follows 4 3 4 9 LOW 5 HIGH inf    => [[3 10 {}] [4 5 {}]]
         ASSOC.GET 1 follows                           => []
         TYPE.ASSOC muted                              => +OK
         ASSOC.CHANGETYPE 1 follows 3 muted            => :1
         ASSOC.DELETE 2 followed_by 1                  => :1
         ASSOC.SCAN follows 0 5                        => [0 [[1 4 5 {}]]]
         ASSOC.COUNT 1 muted                           => :1
         OBJ.DELETE 7                                  => :1
         OBJ.DELETE 7                                  => :0
         TYPE.LIST => [{name user kind object fields [{name name kind text default _} {name karma kind int default 0}]} {name follows kind assoc inverse followed_by limit :6000 ...",
    );
}

#[test]
fn a_bad_command_names_its_cause_and_changes_nothing() {
    let (server, _dir) = social(&[]);
    server.client().script(
        "GET x                             => -ERR unknown command 'GET'...
         ASSOC.ADD 1 folows 2 3            => -NOTYPE type 'folows' is not declared; declare it with TYPE.ASSOC folows
         ASSOC.ADD 1 user 2 3              => -NOTYPE 'user' is an object type...
         ASSOC.ADD 1 follows 2             => -ERR wrong number of arguments: no time; usage: ASSOC.ADD id1...
         ASSOC.ADD 1 follows +2 3          => -ERR id2 must be an unsigned 64-bit integer, not '+2'
         ASSOC.ADD 1 follows 2 18446744073709551616 => -ERR time must be...
         ASSOC.ADD 1 follows 2 3 NX XX     => -ERR unexpected argument 'XX'...
         ASSOC.ADD 1 follows 2 3 FIELDS note => -ERR field 'note' has no value...
         ASSOC.ADD 1 follows 2 3 FIELDS a\r+OK 1 => -ERR type 'follows' has no field 'a\\r+OK'...
         ASSOC.ADD 1 follows 2 3 FIELDS note a note b => -ERR field 'note' is given twice
         ASSOC.TIMERANGE 1 follows 1 9 5   => -ERR high is below low...
         ASSOC.RANGE 1 follows 0 6001      => -TOOBIG 6001 edges are past the LIMIT of 6000...
         ASSOC.SCAN follows 12 5           => -ERR '12' is not a cursor...
         OBJ.UPDATE 5 FIELDS karma 1       => -NOTFOUND no object has id 5...
         OBJ.ADD user FIELDS karma many    => -ERR field 'karma' takes a signed 64-bit integer, not 'many'
         TYPE.OBJECT post FIELD a string   => -ERR 'string' is not a kind...
         TYPE.ASSOC follows INVERSE other  => -CONFLICT the inverse of 'follows' is already 'followed_by'
         MULTI                             => -ERR MULTI is not supported...
         ASSOC.ADD 1 follows 2 3           => -ERR MULTI is not supported...
         EXEC                              => -EXECABORT...
         ASSOC.COUNT 1 follows             => :0",
    );
}

#[test]
fn redis_clients_find_what_they_ask_for() {
    let (server, _dir) = social(&[]);
    let mut client = server.client();
    client.script(
        "HELLO 4                        => -NOPROTO...
         HELLO 2 SETNAME feed           => [server assocdb version ...
         CLIENT GETNAME                 => feed
         CLIENT SETINFO LIB-NAME test   => +OK
         CLIENT KILL x                  => -ERR...
         SELECT 0                       => +OK
         SELECT 1                       => -ERR...
         CONFIG GET append*             => [appendfsync always appendonly yes]
         INFO persistence               => # Persistence...
         COMMAND INFO assoc.count nope  => [[assoc.count :3 [+readonly] :0 :0 :0 [+@read] [] [] []] $-1]
         COMMAND INFO obj.add           => [[obj.add :-2 [+write]...
         COMMAND DOCS obj.get           => [obj.get [summary ...
         ECHO hi                        => hi",
    );
    assert_eq!(client.call("INFO nonsense"), "");
    client.send(b"\r\nPING\nQUIT\r\nPING\r\n").unwrap();
    assert_eq!([client.reply().unwrap(), client.reply().unwrap()], ["+PONG", "+OK"]);
    assert!(client.is_closed());
}

#[test]
fn broken_framing_and_web_requests_close_the_connection() {
    let (server, _dir) = social(&[]);
    let mut client = server.client();
    client.send(b"ASSOC.ADD 1 follows 2 3\r\n*1\r\nPING\r\nASSOC.ADD 1 follows 3 3\r\n").unwrap();
    assert_eq!(client.reply().unwrap(), ":1");
    assert!(client.reply().unwrap().starts_with("-ERR protocol error") && client.is_closed());
    for start in ["POST / HTTP/1.1", "Host: localhost"] {
        let mut client = server.client();
        client.send(format!("{start}\r\n\r\nASSOC.ADD 1 follows 4 3\r\n").as_bytes()).unwrap();
        assert!(client.is_closed());
    }
    assert_eq!(server.client().call("ASSOC.COUNT 1 follows"), ":1");
}

#[test]
fn a_password_guards_every_command_and_other_addresses_need_one() {
    let dir = tempfile::tempdir().unwrap();
    let (data, file) = (dir.path().join("data"), dir.path().join("password"));
    let refusal = cli(&["serve", "--dir", text(&data), "--listen", "0.0.0.0:0"]).unwrap_err();
    assert!(refusal.contains("needs a password") && !data.exists(), "{refusal}");

    std::fs::write(&file, "\u{feff}sesame\r\n").unwrap();
    let server = Server::start(&data, &["--password-file", text(&file)]);
    server.client().script(
        "TYPE.ASSOC a               => -NOAUTH...
         OBJ.GET 1                  => -NOAUTH...
         INFO                       => -NOAUTH...
         HELLO 3                    => -NOAUTH...
         AUTH sesam                 => -WRONGPASS...
         HELLO 3 AUTH root sesame   => -WRONGPASS...
         PING                       => -NOAUTH...
         AUTH sesame                => +OK
         TYPE.LIST                  => []",
    );
    let mut stranger = server.client();
    stranger
        .send(format!("*2\r\n$4\r\nAUTH\r\n$99999\r\n{}", "x".repeat(20_000)).as_bytes())
        .unwrap();
    assert!(stranger.reply().unwrap().ends_with("16384 bytes sent before authentication"));

    let query = ["query", "--server", &server.address.to_string(), "PING"];
    assert!(cli(&query).unwrap_err().contains("needs a password"));
    let output = assocdb().args(query).env("ASSOCDB_PASSWORD", "sesame").output().unwrap();
    assert_eq!(output.stdout, b"PONG\n");
}

#[test]
fn sigterm_stops_cleanly_with_clients_connected_and_a_restart_starts_cold() {
    let (server, dir) = social(&[]);
    let mut client = server.client();
    client.script("ASSOC.ADD 1 follows 2 3 => :1");
    assert!(cli(&["verify", "--dir", text(dir.path())]).unwrap_err().contains("in use"));
    server.stop();
    assert!(client.is_closed());
    assert!(cli(&["verify", "--dir", text(dir.path())]).unwrap().contains("2 edges in 2 lists"));

    let server = Server::start(dir.path(), &[]);
    let mut client = server.client();
    assert_eq!(client.call("ASSOC.RANGE 2 followed_by 0 9"), "[[1 3 []]]");
    assert_eq!(client.call("ASSOC.COUNT 2 followed_by"), ":1");
    assert_eq!((client.stat("cache_hits"), client.stat("cache_misses")), (1, 1));
}

#[test]
fn query_shows_a_table_with_control_codes_escaped() {
    let (server, _dir) = social(&[]);
    let address = server.address.to_string();
    let query = |line: &str| {
        cli(&[vec!["query", "--server", &address], line.split(' ').collect()].concat())
    };
    assert_eq!(query("ASSOC.ADD 1 follows 2 3 FIELDS note \x1b[2J").unwrap(), "1\n");
    let table = query("ASSOC.TIMERANGE 1 follows inf -inf 9").unwrap();
    let words: Vec<_> = table.split_whitespace().filter(|word| word.is_ascii()).collect();
    assert_eq!(words, ["id2", "time", "note", "2", "3", "\\u{1b}[2J"]);
    assert!(query("ASSOC.COUNT 1 nope").unwrap_err().starts_with("assocdb: NOTYPE type 'nope'"));
}

#[test]
fn bench_stores_its_graph_and_reports_both_mixes() {
    let (server, _dir) = social(&[]);
    let address = server.address.to_string();
    let bench = |more: &[&str]| {
        cli(&[&["bench", "--server", &address, "--scale", "0.01", "--seconds", "0.2"], more]
            .concat())
        .unwrap()
    };
    let report = bench(&[]);
    let zero_counts =
        report.lines().find_map(|line| line.strip_prefix("Counts that are zero, %")).unwrap();
    let measured: f64 = zero_counts.split_whitespace().next().unwrap().parse().unwrap();
    assert!((40.0..50.0).contains(&measured), "{report}");
    assert!(bench(&["--no-load", "--mix", "linkbench", "--rate", "1000"]).contains("p99.9"));
}
