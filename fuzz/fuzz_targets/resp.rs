//! A client's bytes, through the parser and every command. They parse the same however they are cut.
#![no_main]

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use assocdb::store::MemoryStore;
use assocdb_server::resp::Requests;
use assocdb_server::{Progress, Server, Session};

fn parse(bytes: &[u8], piece: usize) -> (Vec<Vec<Vec<u8>>>, bool) {
    let (mut requests, mut parsed) = (Requests::default(), Vec::new());
    for piece in bytes.chunks(piece) {
        requests.make_room();
        requests.buffer().extend_from_slice(piece);
        while let Ok(Some(request)) = requests.peek() {
            parsed.push(request.map(<[u8]>::to_vec).collect());
            requests.consume();
        }
    }
    (parsed, requests.peek().is_err())
}

/// Starting a shard is slow, so one serves many inputs. It is replaced before its data adds up.
fn server() -> Arc<Server> {
    thread_local!(static SERVER: (RefCell<Option<Arc<Server>>>, Cell<u32>) = Default::default());
    SERVER.with(|(server, uses)| {
        if uses.replace((uses.get() + 1) % 1000) == 0 {
            server.replace(Some(Server::new(
                assocdb_fuzz::graph(&MemoryStore::default()),
                None,
                1,
            )));
        }
        server.borrow().clone().expect("just made")
    })
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert_eq!(parse(bytes, usize::MAX), parse(bytes, 1 + bytes.len() % 7));
    let mut session = Session::new(server());
    session.requests.buffer().extend_from_slice(bytes);
    while pollster::block_on(session.run()) == Progress::Busy {
        session.replies.buffer.clear();
    }
    assert!(session.replies.buffer.is_empty() || session.replies.buffer.ends_with(b"\r\n"));
});
