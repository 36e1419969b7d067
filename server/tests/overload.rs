//! Limits hold, refusals name them, and memory stays bounded.

mod common;

use std::io::Write;
use std::sync::{Arc, RwLock};

use assocdb::store::{Batch, MemoryStore, Store, View};
use assocdb::testing::effort;
use assocdb::{Result, Retention, Shard, limits};
use common::{Client, InProcess, declare, encode, eventually, social};

const MIB: usize = 1 << 20;

/// A store whose disk hangs while a test holds the lock.
#[derive(Default)]
struct Stalling(MemoryStore, RwLock<()>);

impl Store for Stalling {
    fn view(&self, read: &mut dyn FnMut(&dyn View)) -> Result<()> {
        drop(self.1.read());
        self.0.view(read)
    }
    fn commit(&self, batch: &Batch) -> Result<()> {
        self.0.commit(batch)
    }
    fn trim_log(&self, position: u64) -> Result<()> {
        self.0.trim_log(position)
    }
    fn reopen(&self) -> Result<()> {
        self.0.reopen()
    }
    fn flush(&self) -> Result<()> {
        self.0.flush()
    }
}

fn stalling() -> (InProcess, Arc<Stalling>) {
    rlimit::increase_nofile_limit(10_000).expect("more file descriptors");
    let store = Arc::new(Stalling::default());
    let shard = Shard::new(Arc::clone(&store) as _, Retention::default()).expect("a shard");
    let server = InProcess::start(Arc::new(shard), 16 * MIB);
    declare(&mut server.client());
    (server, store)
}

/// Opens a connection for each pipeline, and sends it.
fn send_each(server: &InProcess, pipelines: impl Iterator<Item = Vec<u8>>) -> Vec<Client> {
    let send = |pipeline: Vec<u8>| {
        let mut client = server.client();
        client.send(&pipeline).expect("room to send");
        client
    };
    pipelines.map(send).collect()
}

/// The first reply of the first of `clients` that has one.
fn first_reply(clients: &mut Vec<Client>) -> String {
    let ready = |client: &Client| {
        let stream = client.0.get_ref();
        let peeked = stream.set_nonblocking(true).and_then(|()| stream.peek(&mut [0]));
        stream.set_nonblocking(false).and(peeked).is_ok()
    };
    let index = eventually("a reply", || clients.iter().position(ready));
    clients.swap_remove(index).reply().expect("a reply")
}

#[test]
fn hits_are_answered_while_misses_and_writes_wait_for_the_disk() {
    let (server, store) = stalling();
    let mut client = server.client();
    client.script("ASSOC.COUNT 1 follows => :0");
    let stall = store.1.write().unwrap();
    let commands = ["ASSOC.COUNT 2 follows", "ASSOC.ADD 1 follows 2 3"];
    let mut waiting = send_each(&server, commands.into_iter().map(encode));
    eventually("the miss", || (client.stat("store_reads") == 2).then_some(()));
    client.script("ASSOC.RANGE 1 follows 0 9 => []");
    drop(stall);
    assert_eq!(waiting.iter_mut().map(|c| c.reply().unwrap()).collect::<Vec<_>>(), [":0", ":1"]);
}

#[test]
fn past_the_limit_on_queued_writes_a_write_is_refused_at_once() {
    let (server, store) = stalling();
    let stall = store.1.write().unwrap();
    let write = encode(&format!("OBJ.ADD user FIELDS name {}", "x".repeat(MIB)));
    let mut clients =
        send_each(&server, std::iter::repeat_n(write, limits::QUEUED_WRITE_BYTES / MIB));
    let refusal = first_reply(&mut clients);
    assert!(
        refusal.starts_with("-TRYAGAIN overloaded: past the limit of 134217728 bytes"),
        "{refusal}"
    );
    drop(stall);
    assert!(clients.iter_mut().all(|client| !client.reply().unwrap().starts_with('-')));
}

#[test]
fn past_the_limit_on_pending_misses_a_read_is_refused_at_once() {
    let (server, store) = stalling();
    let stall = store.1.write().unwrap();
    let pipeline =
        |n: usize| (0..100).flat_map(|k| encode(&format!("OBJ.GET {}", n * 100 + k))).collect();
    let mut clients = send_each(&server, (0..limits::PENDING_READS / 100 + 600).map(pipeline));
    let refusal = first_reply(&mut clients);
    assert!(
        refusal.starts_with("-TRYAGAIN overloaded: past the limit of 100000 reads"),
        "{refusal}"
    );
    drop(stall);
    assert_eq!(clients[0].reply().unwrap(), "$-1");
}

#[test]
fn ten_thousand_reads_of_a_cold_key_cause_one_store_read() {
    let (server, store) = stalling();
    server.client().script("ASSOC.ADD 1 follows 2 3 => :1");
    let stall = store.1.write().unwrap();
    let pipeline = encode("ASSOC.RANGE 1 follows 0 9").repeat(10);
    let mut clients = send_each(&server, std::iter::repeat_n(pipeline, 1000));
    server.client().script("PING => +PONG");
    drop(stall);
    assert!(clients.iter_mut().all(|c| (0..10).all(|_| c.reply().unwrap() == "[[2 3 []]]")));
    let mut client = server.client();
    assert_eq!(client.stat("store_reads"), 1);
    assert!(client.stat("cache_misses") > 5000);
}

#[test]
fn past_the_limit_on_connections_a_client_is_told_so() {
    let (server, _dir) = social(&["--max-connections", "2"]);
    let admitted = || {
        let mut client = server.client();
        client.try_call("PING").is_ok_and(|reply| reply == "+PONG").then_some(client)
    };
    let mut clients = vec![eventually("room", admitted), eventually("room", admitted)];
    assert_eq!(server.client().call("PING"), "-TRYAGAIN past the limit of 2 connections");
    clients.pop();
    eventually("the place to be given back", admitted);
}

#[test]
fn an_oversized_request_is_refused_before_it_is_sent() {
    let (server, _dir) = social(&[]);
    for (start, limit) in [
        ("*2\r\n$4\r\nECHO\r\n$999999999\r\n", "16777216 bytes"),
        ("*999999\r\n", "131072 arguments"),
    ] {
        let mut client = server.client();
        client.send(start.as_bytes()).unwrap();
        assert_eq!(client.reply().unwrap(), format!("-TOOBIG a request holds at most {limit}"));
        assert!(client.is_closed());
    }
}

#[test]
fn a_client_may_send_100_000_commands_before_it_reads() {
    let (server, _dir) = social(&[]);
    let note = "x".repeat(500);
    // Both the requests and the replies are far more than the sockets hold.
    let commands = (0..100_000).map(|n| match n % 1000 {
        0..500 => format!("ASSOC.ADD {} follows 1 {n} FIELDS note {note}", n % 500),
        _ => format!("ASSOC.RANGE {} follows 0 1", n % 500),
    });
    let replies = server.client().pipeline(commands);
    assert_eq!(replies[99_999], format!("[[1 99499 [note {note}]]]"));
}

#[test]
fn clients_that_never_read_are_closed_and_memory_stays_bounded() {
    let (server, _dir) = social(&[]);
    server.client().script(&format!("OBJ.ADD user ID 1 FIELDS name {} => 1", "x".repeat(100_000)));
    let flood = encode("OBJ.GET 1").repeat(MIB / 24);
    let sent_until_closed = |mut client: Client| {
        (0..2000).position(|_| {
            client.0.get_mut().write_all(&flood).is_err() || server.log().contains("closing")
        })
    };
    assert!(sent_until_closed(server.client()).is_some_and(|mib| mib >= 250));
    assert!(server.log().contains("limit of 268435456 bytes sent without reading a reply"));
    assert!(server.memory("VmHWM") < 400 * MIB);

    // Each of these stays under its own limit, but together they pass the shared one.
    let mut clients: Vec<_> = (0..8).map(|_| server.client()).collect();
    for _ in 0..200 {
        clients.retain_mut(|client| client.send(&flood).is_ok());
    }
    assert!(server.log().contains("limit of 1073741824 bytes buffered for all connections"));
    assert!(server.memory("VmHWM") < 1300 * MIB, "{}", server.memory("VmHWM"));
    let mut bystander = server.client();
    bystander.script("PING => +PONG");
    drop(clients);
    eventually("the buffers to go", || (bystander.stat("buffered_bytes") == 0).then_some(()));
}

/// The formula is that of `docs/guarantees.md`.
#[test]
fn with_data_at_ten_times_the_cache_memory_stays_under_the_formula() {
    let (cache, store) = (16 * MIB * effort().min(8) as usize, 32 * MIB);
    let (server, _dir) =
        social(&["--cache", &cache.to_string(), "--store-memory", &store.to_string()]);
    let (objects, mut random) = (10 * cache / 1000, fastrand::Rng::with_seed(1));
    let mut client = server.client();
    for first in (0..objects).step_by(1000) {
        let mut name = || (0..1000).map(|_| random.alphanumeric()).collect::<String>();
        let adds =
            (first..first + 1000).map(|id| format!("OBJ.ADD user ID {id} FIELDS name {}", name()));
        assert!(client.pipeline(adds).iter().all(|reply| !reply.starts_with('-')));
    }
    for _ in 0..objects / 1000 {
        let gets = (0..1000).map(|_| format!("OBJ.GET {}", random.usize(..objects)));
        assert!(client.pipeline(gets).iter().all(|reply| reply.len() > 1000));
    }
    let (peak, formula) = (server.memory("VmHWM"), cache + 2 * store + 64 * MIB);
    println!("peak {} MiB, formula {} MiB", peak / MIB, formula / MIB);
    assert!(client.stat("cache_evictions") > objects / 2 && peak < formula);
}

#[test]
fn replies_that_are_sent_in_parts_cost_one_store_read_each_and_count_as_misses() {
    let (server, _dir) = social(&[]);
    let (mut client, note) = (server.client(), "x".repeat(30_000));
    client.pipeline((0..40).map(|n| format!("ASSOC.ADD 1 follows {n} 1 FIELDS note {note}")));
    client.pipeline((0..40).map(|n| format!("ASSOC.RANGE {n} followed_by 0 9")));
    client.pipeline(["ASSOC.SCAN follows 0 3"; 40]);
    let stats = ["cache_hits", "cache_misses", "store_reads"].map(|name| client.stat(name));
    assert_eq!(stats, [0, 80, 80]);
}

#[test]
fn defaults_cannot_take_a_reply_past_its_limit() {
    let (server, _dir) = social(&[]);
    let mut client = server.client();
    client.call(&format!("TYPE.ASSOC wide LIMIT 40000 FIELD d text DEFAULT {}", "x".repeat(4000)));
    client.pipeline((0..40_000).map(|n| format!("ASSOC.ADD 1 wide {n} 1")));
    client.script(
        "ASSOC.RANGE 1 wide 0 40000 => -TOOBIG the reply is past the limit of 134217728 bytes...
         ASSOC.COUNT 1 wide         => :40000",
    );
}
