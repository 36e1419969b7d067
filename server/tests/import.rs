//! `import` and `export`.

mod common;

use common::{Server, cli, text};

/// Imports a file into a new directory. Returns the summary and the export, or the error.
fn import(file: impl AsRef<[u8]>, options: &[&str]) -> Result<(String, String), String> {
    let scratch = tempfile::tempdir().expect("a scratch directory");
    let (path, dir) = (scratch.path().join("edges"), scratch.path().join("data"));
    std::fs::write(&path, file).expect("a scratch file");
    let target = ["--type", "likes", "--dir", text(&dir)];
    let summary = cli(&[&["import", text(&path)], &target[..], options].concat());
    assert_eq!(summary.is_ok(), dir.exists(), "a refused file leaves no directory");
    Ok((summary?, cli(&[&["export"], &target[..]].concat())?))
}

#[test]
fn files_as_people_save_them_give_the_same_edges() {
    let utf16 = "\u{feff}id1\tid2\ttime\r\n1\t2\t30\r\n4\t5\t60\r\n".encode_utf16();
    let utf16: Vec<_> = utf16.flat_map(u16::to_le_bytes).collect();
    let files: [&[u8]; 11] = [
        b"1,2,30\n4,5,60",
        b"\xef\xbb\xbfID1;ID2;Time\r\n\r\n1;2;30\r\n;;\r\n4;5;60\r\n",
        b"% a comment, \"with a quote\n  1   2  30\n# another\n4 5 60 \n",
        b"Likes of 2024\nsource|target|created_at\n1|2|30\n4|5|60\n",
        b"\"1\", \"2\", \"30\"\r\"4\", \"5\", \"60\"\r",
        b"time,id2,id1\n30,2,1\n60,5,4\n",
        b"Export,,,\nuser,post,date,\n1,2,30,\n4,5,60,\n",
        b"1,2,30\n4,5,60\n1,2,29\n",
        b"1,2,1970-01-01T01:00:00.030+0100\n4,5,1970-01-01 00:00:00.06\n",
        b"1,2,0.03\n4,5,0.0609\n",
        &utf16,
    ];
    for file in files {
        let edges = import(file, &[]).map(|(_, edges)| edges);
        assert_eq!(
            edges.as_deref(),
            Ok("id1,id2,time\n1,2,30\n4,5,60\n"),
            "{}",
            file.escape_ascii()
        );
    }
}

#[test]
fn the_summary_says_what_became_of_times_and_repeats() {
    let columns = ["--columns", "tag,id1,_,id2,time"];
    let (summary, edges) =
        import("#a,1,x,2,7\n#b,1,x,2,7\n#c,1,x,2,6\n,3,x,4,1.5\n", &columns).unwrap();
    assert_eq!(edges, "id1,id2,time,tag\n1,2,7000,#b\n3,4,1500,\n");
    assert!(summary.contains("2 edges added, 1 replaced, 1 left"), "{summary}");
    assert!(summary.contains("fractional seconds, stored as milliseconds"), "{summary}");
    assert_eq!(import("1 2 7\n", &["--time-unit", "s"]).unwrap().1, "id1,id2,time\n1,2,7000\n");
}

#[test]
fn quotes_can_be_plain_text() {
    let (_, edges) =
        import("1\t2\t\"Great\" film\n", &["--columns", "id1,id2,note", "--no-quotes"]).unwrap();
    assert_eq!(edges, "id1,id2,time,note\n1,2,0,\"\"\"Great\"\" film\"\n");
}

#[test]
fn a_space_is_text_unless_it_follows_every_delimiter() {
    let edges = |file| import(file, &[]).unwrap().1;
    assert_eq!(edges("id1, id2, time, note\n1, 2, 3, hi\n"), "id1,id2,time,note\n1,2,3,hi\n");
    assert_eq!(edges("id1,id2,time,note\n1,2,3, hi\n"), "id1,id2,time,note\n1,2,3, hi\n");
}

#[test]
fn a_bad_row_is_named_by_line_and_cause() {
    let fields = ["--columns", "id1,id2,stars:int,note"];
    let cases: [(&str, &[&str], &str); 18] = [
        ("voter,candidate,weight\n1,100,5\n", &[], "does not show which columns"),
        (
            "1,2,5,\"so good\n3,4,6,meh\n5,6,7,a 12\" single\n",
            &fields,
            "line 1 opens a quote that closes in the middle",
        ),
        ("alice,bob\n", &["--columns", "id1,id2"], "no row of it has two ids"),
        ("1,2,3\n", &["--columns", "id1,id2,time:int"], "time takes no kind"),
        ("1,2,3\n#N/A,5,6\n", &[], "line 2: id1 '#N/A'"),
        ("1,2,45365.416\n", &[], "may be a spreadsheet's day numbers"),
        ("1,2,3\r\n\r\n4,x,6\r\n", &[], "line 3: id2 'x' is not an unsigned"),
        ("1,2,3\n4,5\n", &[], "line 2: expected 3 columns"),
        ("-1,2,3\n4,5,6\n", &[], "line 1: id1 '-1'"),
        ("1,2,3\n1.23E+18,5,6\n", &[], "a spreadsheet has rounded it"),
        ("1,2,03/04/2024\n", &[], "line 1: time '03/04/2024' does not show which part is the day"),
        ("1,2,2024-03-04\n1,3,5\n", &[], "line 2: the time column mixes dates and numbers"),
        ("1,2,1700000000000.0\n", &[], "give the column's unit with --time-unit"),
        ("1 2 1 5\n", &[], "name each with --columns, as in id1,id2,_,time"),
        ("src,dst,weight\n1,2,3\n", &[], "does not show which columns are id1, id2 and time"),
        ("ann,bob\nbob,cy\n", &[], "line 2: expected ids"),
        ("1,2,5,\"a\nb\"\n1,3,lots,c\n", &fields, "line 3: field 'stars' takes a signed"),
        ("1,2,5,\"open\n1,3,5,c\n", &fields, "line 1 opens a quote that is not closed"),
    ];
    for (file, options, cause) in cases {
        let error = import(file, options).unwrap_err();
        assert!(error.contains(cause), "{file:?}: {error}");
    }
}

#[test]
fn export_then_import_is_lossless_through_a_server_and_shows_no_formula() {
    let scratch = tempfile::tempdir().unwrap();
    let declaration = "TYPE.ASSOC says LIMIT 2 FIELD body text FIELD score float => +OK";
    let servers = ["a", "b"].map(|dir| Server::start(&scratch.path().join(dir), &[]));
    let mut clients = servers.each_ref().map(Server::client);
    clients.iter_mut().for_each(|client| client.script(declaration));
    for (n, body) in ["=1+1", "'=x", "", "'", "a,\"b\"\r\nc", "#é", "-"].into_iter().enumerate() {
        let add =
            format!("ASSOC.ADD {} says {n} {} FIELDS body {body} score -0.{n}", n / 3, u64::MAX);
        assert_eq!(clients[0].call(&add), ":1");
    }
    clients[0].script("ASSOC.ADD 9 says 9 9 => :1");

    let [from, to] = servers.each_ref().map(|server| server.address.to_string());
    let csv = cli(&["export", "--type", "says", "--server", &from]).unwrap();
    assert!(csv.contains(",'=1+1,-0\n") && !csv.contains(",="), "{csv}");
    let path = scratch.path().join("says.csv");
    std::fs::write(&path, &csv).unwrap();
    cli(&["import", text(&path), "--type", "says", "--server", &to]).unwrap();
    let reads =
        [0, 1, 2, 9].map(|id| [0, 2].map(|pos| format!("ASSOC.RANGE {id} says {pos} 2"))).concat();
    assert_eq!(clients[0].pipeline(&reads), clients[1].pipeline(&reads));

    drop(servers);
    assert_eq!(
        cli(&["export", "--type", "says", "--dir", text(&scratch.path().join("b"))]),
        Ok(csv)
    );
}
