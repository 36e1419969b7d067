//! A library that the fault tests preload into the server, to stand between it and the disk.
//!
//! `ASSOCDB_FAULTS` names a folder. Calls on files in its `data` folder fail while a file called
//! `full` or `failing` is beside that, and every sync that succeeds is noted in a [`journal`].
// Built as a test, it would stand between the test harness and its own output.
#![cfg(not(test))]
#![allow(unsafe_code, reason = "it replaces functions of the C library")]

#[allow(dead_code, reason = "the tests use the other half")]
mod journal;

use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use libc::{c_int, c_long, c_void, off_t, size_t, ssize_t};

static ROOT: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::var_os("ASSOCDB_FAULTS").expect("ASSOCDB_FAULTS").into());

fn is_data(fd: c_int) -> bool {
    std::fs::read_link(format!("/proc/self/fd/{fd}"))
        .is_ok_and(|p| p.starts_with(ROOT.join("data")))
}

fn call(number: c_long, args: [c_long; 4]) -> c_long {
    // SAFETY: these are the arguments that the caller gave to the function being replaced.
    unsafe { libc::syscall(number, args[0], args[1], args[2], args[3]) }
}

/// Fails with `errno`, if the flag is up and `fd` is in the data directory.
fn fault(fd: c_int, flag: &str, errno: c_int) -> Option<c_long> {
    (ROOT.join(flag).exists() && is_data(fd)).then(|| {
        // SAFETY: the location is this thread's own, and always valid.
        unsafe { *libc::__errno_location() = errno };
        -1
    })
}

fn grow(number: c_long, fd: c_int, [a, b, c]: [c_long; 3]) -> c_long {
    fault(fd, "full", libc::ENOSPC).unwrap_or_else(|| call(number, [fd.into(), a, b, c]))
}

fn sync(fd: c_int) -> c_int {
    // Notes must be in the order of the states that they describe.
    static ORDER: Mutex<()> = Mutex::new(());
    if let Some(failed) = fault(fd, "failing", libc::EIO) {
        return failed as c_int;
    }
    if is_data(fd) {
        let _order = ORDER.lock();
        journal::note(&ROOT, format!("/proc/self/fd/{fd}").as_ref());
    }
    call(libc::SYS_fsync, [fd.into(), 0, 0, 0]) as c_int
}

#[unsafe(no_mangle)]
extern "C" fn write(fd: c_int, bytes: *const c_void, len: size_t) -> ssize_t {
    // A disk that fills up takes part of the write first.
    let torn = len > 64 && ROOT.join("full").exists() && is_data(fd);
    if torn && std::fs::remove_file(ROOT.join("last-block")).is_ok() {
        return call(libc::SYS_write, [fd.into(), bytes as _, (len / 2) as _, 0]) as _;
    }
    grow(libc::SYS_write, fd, [bytes as _, len as _, 0]) as _
}

#[unsafe(no_mangle)]
extern "C" fn pwrite64(fd: c_int, bytes: *const c_void, len: size_t, offset: off_t) -> ssize_t {
    grow(libc::SYS_pwrite64, fd, [bytes as _, len as _, offset]) as _
}

#[unsafe(no_mangle)]
extern "C" fn fsync(fd: c_int) -> c_int {
    sync(fd)
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(fd: c_int) -> c_int {
    sync(fd)
}
