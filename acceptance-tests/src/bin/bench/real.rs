//! The works on a real cluster. They write only to stopped VMs with free ids in the given range and pool.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use acceptance_tests::RealCluster;
use anyhow::{Result, ensure};
use serde_json::json;

use crate::measure::{Sample, as_for_a_user, time};
use crate::works::APPLY;

const VMS: usize = 100;
const CLONES: usize = 30;
const DESTROY: &[&str] = &["destroy", "-auto-approve"];

pub const WORKS: [&str; 5] = [
    "Create 100 VMs",
    "Plan with no changes, 100 VMs",
    "The same with `-refresh=false`",
    "Destroy 100 VMs",
    "Make 30 linked clones",
];

/// One sample of each of [`WORKS`].
pub fn round(cluster: &RealCluster, peer: Option<&Path>) -> Result<[Sample; 5]> {
    let ids = cluster.free_ids(VMS);
    ensure!(ids.len() == VMS, "VMIDS needs {VMS} free ids");
    let tf = as_for_a_user(peer);
    cluster.lend_to(&tf);
    tf.config(include_str!("real.tf"));
    let want = |name: &str, ids: &[u32]| _ = tf.var(name, json!(ids).to_string());
    let measure = |command: &[&str]| time(|| tf.spawn(&[command, &["-no-color"]].concat()));
    let works = || {
        want("vms", &ids);
        let create = measure(APPLY);
        let plan = measure(&["plan"]);
        let offline = measure(&["plan", "-refresh=false"]);
        let destroy = measure(DESTROY);
        want("vms", &[]);
        want("templates", &ids[..1]);
        tf.run(APPLY).succeeds();
        want("clones", &ids[1..=CLONES]);
        [create, plan, offline, destroy, measure(APPLY)]
    };
    let samples = catch_unwind(AssertUnwindSafe(works));
    tf.run(DESTROY);
    cluster.ensure_freed(&ids)?;
    samples.map_err(|_| anyhow::anyhow!("a command failed; its output is above"))
}
