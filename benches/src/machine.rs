//! What Linux knows of the machine and of the servers' processes.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};

pub fn describe() -> Result<String> {
    let field = |file, name| -> Result<String> {
        let text = fs::read_to_string(file)?;
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_once(':'));
        Ok(value.map_or("", |(_, value)| value.trim()).to_owned())
    };
    let (cpu, memory) =
        (field("/proc/cpuinfo", "model name")?, field("/proc/meminfo", "MemTotal")?);
    let stat = Command::new("stat").args(["-f", "-c", "%T"]).arg(std::env::temp_dir()).output()?;
    let disk = String::from_utf8(stat.stdout)?;
    ensure!(
        disk.trim() != "tmpfs",
        "syncs cost nothing on tmpfs; set TMPDIR to a folder on a disk"
    );
    let cores = std::thread::available_parallelism()?;
    Ok(format!("{cores} cores of {cpu}, {memory} of memory, {}", disk.trim()))
}

/// Confines this process, and the threads that it starts later, to some cores.
pub fn pin_self(cores: &str) -> Result<()> {
    let mut taskset = Command::new("taskset");
    taskset.args(["-apc", cores, &std::process::id().to_string()]).stdout(Stdio::null());
    ensure!(taskset.status()?.success(), "the benchmark needs cores 0 and 1");
    Ok(())
}

/// The time on a core of every thread of a process and of its children.
pub fn cpu_seconds(pid: u32) -> f64 {
    let numbers = |path: std::path::PathBuf| -> Vec<u64> {
        let text = fs::read_to_string(path).unwrap_or_default();
        text.split_whitespace().filter_map(|number| number.parse().ok()).collect()
    };
    let own = numbers(format!("/proc/{pid}/task/{pid}/children").into());
    let children: f64 = own.into_iter().map(|child| cpu_seconds(child as u32)).sum();
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let nanoseconds =
        threads.filter_map(|thread| numbers(thread.path().join("schedstat")).first().copied());
    children + nanoseconds.sum::<u64>() as f64 / 1e9
}

/// Waits until a process has finished its background work, such as compactions.
pub fn settle(pid: u32) {
    for _ in 0..1500 {
        let before = cpu_seconds(pid);
        std::thread::sleep(Duration::from_millis(200));
        if cpu_seconds(pid) - before < 0.006 {
            return;
        }
    }
}

/// The size of the table files in a folder.
pub fn table_bytes(dir: &Path) -> Result<u64> {
    let files = fs::read_dir(dir)?.flatten();
    let tables = files.filter(|file| file.path().extension().is_some_and(|end| end == "sst"));
    Ok(tables.filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum())
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
