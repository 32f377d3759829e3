//! The configurations that are timed.

use std::io::Write;
use std::time::Duration;

use acceptance_tests::{Running, Sshd, programs};
use anyhow::Result;
use serde_json::json;

use crate::measure::{Bench, Sample};

const TASK: Duration = Duration::from_millis(300);
pub const APPLY: &[&str] = &["apply", "-auto-approve"];
pub const PLAN: &[&str] = &["plan", "-detailed-exitcode"];

/// Makes stopped VMs in ten pools, and leaves them in the state.
pub fn fleet(bench: &Bench, count: usize) {
    bench.tf.config(format!(
        r#"resource "proxmox_virtual_environment_pool" "it" {{
                 count   = 10
                 pool_id = "pool${{count.index}}"
               }}
               resource "proxmox_virtual_environment_vm" "it" {{
                 count     = {count}
                 node_name = "pve${{count.index % 3 + 1}}"
                 vm_id     = 1000 + count.index
                 pool_id   = proxmox_virtual_environment_pool.it[count.index % 10].id
                 started   = false
                 disk {{ interface = "scsi0" }}
                 network_device {{}}
               }}"#
    ));
    bench
        .tf
        .run(&["apply", "-auto-approve", "-parallelism=50"])
        .succeeds();
}

pub fn repeated(bench: &Bench, command: &[&str], times: usize) -> Sample {
    Sample::median((0..times).map(|_| bench.measure(command)).collect())
}

pub fn plan(bench: &Bench) -> Result<Sample> {
    fleet(bench, 100);
    Ok(bench.measure(PLAN))
}

pub fn clones(bench: &Bench) -> Result<Sample> {
    bench.pve.api(
        "POST",
        "/nodes/pve1/qemu",
        json!({"vmid": 9000, "scsi0": "local-lvm:8", "ide2": "local-lvm:cloudinit"}),
    )?;
    bench
        .pve
        .api("POST", "/nodes/pve1/qemu/9000/template", json!({}))?;
    bench.pve.set_task_duration(TASK);
    bench.tf.config(
        r#"resource "proxmox_virtual_environment_vm" "it" {
             count     = 30
             node_name = "pve1"
             vm_id     = 1000 + count.index
             clone { vm_id = 9000 }
             cpu { cores = 2 }
             network_device {}
           }"#,
    );
    Ok(bench.measure(APPLY))
}

pub fn snippets(bench: &Bench) -> Result<Sample> {
    let sshd = Sshd::start();
    // bpg asks `sudo` and `pvesm` what it may do.
    sshd.set_program("pvesm", "exit 0");
    bench.tf.config(
        sshd.provider_block(&["pve1"])
            + r#"
            resource "proxmox_virtual_environment_file" "it" {
              count        = 50
              node_name    = "pve1"
              datastore_id = "local"
              content_type = "snippets"
              source_raw {
                file_name = "${count.index}.yaml"
                data      = "n: ${count.index}"
              }
            }"#,
    );
    Ok(bench.measure(APPLY))
}

pub fn validate(bench: &Bench) -> Result<Sample> {
    bench
        .tf
        .config(r#"resource "proxmox_virtual_environment_vm" "it" { node_name = "pve1" }"#);
    Ok(repeated(bench, &["validate"], 25))
}

/// An apply that uploads 1 GiB, and OpenSSH's `sftp` putting the same file in the same place.
pub fn large_upload(bench: &Bench) -> Result<(Sample, Sample)> {
    let (tf, sshd) = (&bench.tf, Sshd::start());
    let mut file = std::fs::File::create(tf.dir().join("big.vma"))?;
    let mebibyte: Vec<u8> = rand::random_iter().take(1 << 20).collect();
    (0..1024).try_for_each(|_| file.write_all(&mebibyte))?;
    file.sync_all()?;
    tf.config(
        sshd.provider_block(&["pve1"])
            + r#"
            resource "proxmox_virtual_environment_file" "it" {
              node_name    = "pve1"
              datastore_id = "local"
              content_type = "backup"
              upload_mode  = "sftp"
              source_file { path = "big.vma" }
            }"#,
    );
    let ours = bench.measure(APPLY);
    let target = bench.pve.storage_path("local").join("dump/big.vma");
    std::fs::remove_file(&target)?;

    tf.write("batch", format!("put big.vma {target:?}\n"));
    let options = [
        "-b",
        "batch",
        "-F",
        "none",
        "-oStrictHostKeyChecking=no",
        "-oUserKnownHostsFile=known_hosts",
    ];
    let mut sftp = tf.command(programs::find("sftp"), &options);
    sftp.arg("-i").arg(sshd.key().path()).arg(format!(
        "sftp://{}@127.0.0.1:{}",
        sshd.username(),
        sshd.port()
    ));
    Ok((ours, bench.time(|| Running::start(sftp))))
}
