//! The real server through `kill -9`, power loss, a full disk and failed syncs.

#[path = "../common/mod.rs"]
mod common;
mod journal;
mod writer;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use assocdb::testing::{effort, seed};
use common::{Server, assocdb, cli, declare, eventually, text};
use fastrand::Rng;
use writer::Writer;

/// Little memory, so that flushes and compactions are under way when a fault strikes.
const SMALL: &[&str] = &["--store-memory", "2MiB", "--cache", "64KiB"];

/// A scratch folder, whose `data` is served through the preloaded library.
struct Disk(tempfile::TempDir);

impl Disk {
    fn new() -> Self {
        let disk = Self(tempfile::tempdir().expect("a scratch directory"));
        journal::start(disk.0.path());
        disk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self) -> Command {
        let library =
            Path::new(env!("CARGO_BIN_EXE_assocdb")).with_file_name("examples/libfaults.so");
        assert!(library.exists(), "build {library:?} first: cargo build --example faults");
        let mut command = assocdb();
        command.env("LD_PRELOAD", library).env("ASSOCDB_FAULTS", self.0.path());
        command
    }

    fn serve(&self) -> Server {
        Server::try_start(self.command(), &self.path("data"), SMALL).expect("the server starts")
    }

    fn verify(&self) {
        cli(&["verify", "--dir", text(&self.path("data"))]).expect("a sound store");
    }
}

/// Kills a loaded server at a random moment, calls `aftermath`, and checks what is left; repeatedly.
fn crash(rounds: u32, aftermath: impl Fn(&Disk, &mut Rng)) {
    let (disk, mut random) = (Disk::new(), Rng::with_seed(seed()));
    let mut writers: Vec<_> = (0..4).map(|id| Writer::new(id, random.fork())).collect();
    for round in 0..=rounds {
        // Also while it creates the store, or recovers from the last crash.
        if round % 3 == 0 {
            let mut command = disk.command();
            command.args(["serve", "--listen", "127.0.0.1:0", "--dir"]).arg(disk.path("data"));
            let mut starting = command.stderr(Stdio::null()).spawn().expect("the binary runs");
            std::thread::sleep(Duration::from_micros(random.u64(..60_000)));
            starting.kill().and_then(|()| starting.wait()).expect("our own child");
            aftermath(&disk, &mut random);
        }
        let mut server = disk.serve();
        declare(&mut server.client());
        writers.iter_mut().for_each(|writer| writer.check(&mut server.client()));
        if round == rounds {
            break;
        }
        std::thread::scope(|scope| {
            for writer in &mut writers {
                let mut client = server.client();
                scope.spawn(move || while writer.write(&mut client).is_ok() {});
            }
            std::thread::sleep(Duration::from_micros(random.u64(..400_000)));
            server.process.kill().and_then(|()| server.process.wait()).expect("our own child");
        });
        aftermath(&disk, &mut random);
        disk.verify();
    }
    let ids: Vec<_> = writers.iter().flat_map(|writer| &writer.allocated).collect();
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), ids.len(), "an id was handed out twice");
    let acknowledged: u64 = writers.iter().map(|writer| writer.acknowledged).sum();
    println!(
        "{:?}: {rounds} rounds, {acknowledged} acknowledged writes, {} ids",
        std::thread::current().name(),
        ids.len()
    );
    assert!(!ids.is_empty());
}

#[test]
fn kill_9_loses_no_acknowledged_write() {
    crash(10 * effort(), |disk, _| journal::start(disk.0.path()));
}

#[test]
fn power_loss_loses_no_acknowledged_write() {
    crash(10 * effort(), |disk, random| {
        let torn = random.bool();
        journal::lose_power(disk.0.path(), &mut |unsynced| {
            if torn { random.usize(..=unsynced) } else { 0 }
        });
        journal::start(disk.0.path());
    });
}

/// Raises the flags under load, and lowers them; repeatedly. The server is never restarted.
fn outage(flags: &[&str]) {
    let (disk, mut writer) = (Disk::new(), Writer::new(0, Rng::with_seed(seed())));
    let mut server = disk.serve();
    let mut client = server.client();
    declare(&mut client);
    for round in 0..2 * effort() {
        (0..50).for_each(|_| writer.write(&mut client).expect("a healthy disk"));
        flags.iter().for_each(|flag| fs::write(disk.path(flag), "").expect("a flag"));
        let first = eventually("a write to fail", || writer.write(&mut client).err());
        assert!(first.starts_with("-INDOUBT"), "{first}");

        // Hits and misses both go on, and no later write is in doubt.
        for n in 0..20 {
            assert_eq!(
                client.call(&format!("ASSOC.COUNT {} follows", 1000 + 20 * round + n)),
                ":0"
            );
            let refused = client.call("ASSOC.ADD 999 follows 1 1");
            assert!(refused.starts_with("-TRYAGAIN writes are paused"), "{refused}");
        }
        writer.clone().check(&mut client);

        flags.iter().for_each(|flag| _ = fs::remove_file(disk.path(flag)));
        eventually("writes to resume", || {
            (client.call("ASSOC.DELETE 999 follows 1") == ":0").then_some(())
        });
        writer.check(&mut client);
    }
    (0..50).for_each(|_| writer.write(&mut client).expect("a healthy disk"));
    server.process.kill().and_then(|()| server.process.wait()).expect("our own child");
    journal::lose_power(disk.0.path(), &mut |_| 0);
    disk.verify();
    writer.check(&mut disk.serve().client());
}

#[test]
fn a_full_disk_pauses_writes_until_space_returns() {
    outage(&["last-block", "full"]);
}

#[test]
fn a_failed_sync_pauses_writes_until_the_disk_works() {
    outage(&["failing"]);
}

#[test]
fn a_damaged_log_is_refused_until_repair_has_said_what_it_lost() {
    let (mut server, dir) = common::social(&[]);
    (0..9).for_each(|n| {
        assert_eq!(server.client().call(&format!("ASSOC.ADD 1 follows {n} 1")), ":1")
    });
    server.process.kill().and_then(|()| server.process.wait()).unwrap();
    let files = assocdb::testing::files(dir.path()).unwrap();
    let (log, len) = files.iter().find(|file| text(&file.0).ends_with(".log")).unwrap();
    fs::File::options().write(true).open(dir.path().join(log)).unwrap().set_len(len - 1).unwrap();

    let refusal = Server::try_start(assocdb(), dir.path(), &[]).err().unwrap();
    assert!(refusal.contains("run assocdb repair"), "{refusal}");
    let report = cli(&["repair", "--dir", text(dir.path())]).unwrap();
    assert!(report.contains("Lost: 1 committed changes"), "{report}");
    assert_eq!(Server::start(dir.path(), &[]).client().call("ASSOC.COUNT 1 follows"), ":8");
}
