//! Fails each request of an operation in each way. After each, one more apply must converge, with
//! no guest duplicated or orphaned and no volume lost.
//!
//! `FAULTS=all` runs every case, `FAULTS=<n>` a sample of that size, and `FAULT_SEED` picks it.
//! `FAULT_OPERATIONS=disk,snapshot` keeps to the operations that have one of those words in their name.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::Duration;

use acceptance_tests::{Scenario, announce, sandbox};
use pve_sandbox::{Fault, Sandbox, When};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde_json::{Value, json};

const SAMPLE: usize = 12;
const PATIENCE: Duration = Duration::from_secs(30);

/// `Pause` stands for Ctrl-C while the request is under way.
const FAULTS: [Fault; 14] = [
    Fault::ServerError,
    Fault::Unreachable,
    Fault::ResetBefore,
    Fault::ResetAfter,
    Fault::GatewayAfter(524),
    Fault::GatewayBefore(429),
    Fault::NullReply,
    Fault::NoWorker,
    Fault::Hang,
    Fault::HeldLock,
    Fault::FailedTask,
    Fault::ExpiredTicket,
    Fault::LostQuorum,
    Fault::Pause,
];

struct Operation {
    name: String,
    before: String,
    after: String,
}

fn operations() -> Vec<Operation> {
    let vm = "disk {\ninterface = \"scsi0\"\nsize = 8\n}\ncpu { cores = 1 }";
    let container =
        "disk {\ndatastore_id = \"local-lvm\"\nsize = 8\n}\ncpu { cores = 1 }\nunprivileged = true";
    let archive = "operating_system { template_file_id = \"local:vztmpl/debian.tar.gz\" }";
    let mut operations = Vec::new();
    for (kind, body, source, template) in [
        ("vm", vm, "", 9000),
        ("container", container, archive, 9001),
    ] {
        let guest = |more: &str| {
            format!(
                "resource \"proxmox_virtual_environment_{kind}\" \"it\" {{\nnode_name = \"pve1\"\nmigrate = true\n{body}\n{more}\n}}"
            )
        };
        let plain = guest(source);
        for (verb, before, after) in [
            ("create", "", plain.clone()),
            (
                "clone",
                "",
                guest(&format!("clone {{ vm_id = {template} }}")),
            ),
            (
                "update",
                &plain,
                plain
                    .replace("cores = 1", "cores = 2")
                    .replace("size = 8", "size = 9"),
            ),
            ("migrate", &plain, plain.replace("pve1", "pve2")),
            ("destroy", &plain, String::new()),
        ] {
            operations.push(Operation {
                name: format!("{verb} {kind}"),
                before: before.to_owned(),
                after,
            });
        }
    }
    let upload = "resource \"proxmox_virtual_environment_file\" \"it\" {\nnode_name = \"pve1\"\ndatastore_id = \"local\"\ntimeout_upload = 3\nsource_file { path = \"boot.iso\" }\n}";
    operations.push(Operation {
        name: "upload".into(),
        before: String::new(),
        after: upload.into(),
    });
    operations.extend(with_lasting_data());
    operations
}

/// Each is made beside, or done to, a running VM.
fn with_lasting_data() -> Vec<Operation> {
    let vm = |more: &str| {
        format!(
            "resource \"proxmox_virtual_environment_vm\" \"it\" {{\nnode_name = \"pve1\"\nvm_id = 100\n{more}\n\
             disk {{\ninterface = \"scsi0\"\nimport_from = \"local:import/a.qcow2\"\nreimage = true\nsize = 8\n}}\n}}\n"
        )
    };
    let disk = |more: &str| {
        format!(
            "resource \"proxmox_vm_disk\" \"it\" {{\nnode_name = \"pve1\"\ndatastore_id = \"local-lvm\"\nsize = 5\nvm_id = 900\n{more}\n}}\n"
        )
    };
    let slot = |more: &str| format!("disk {{\ninterface = \"scsi1\"\n{more}\n}}");
    let user = vm(&slot(
        "path_in_datastore = proxmox_vm_disk.it.path_in_datastore",
    ));
    let attached = disk("") + &user;
    let taking = disk("take_from {\nvm_id = 100\ninterface = \"scsi1\"\n}") + &user;
    let guarded = vm("snapshot_before_change {}");
    let snapshot = "resource \"proxmox_snapshot\" \"it\" {\nvm_id = proxmox_virtual_environment_vm.it.vm_id\nname = \"clean\"\n}";
    let placement = "resource \"proxmox_placement\" \"it\" { guests = { a = { memory = 512 } } }";
    let backup = vm("")
        + "resource \"proxmox_guest_backup\" \"it\" {\nvm_id = proxmox_virtual_environment_vm.it.vm_id\ndatastore_id = \"local\"\n}\n";
    let restored = "resource \"proxmox_virtual_environment_vm\" \"copy\" {\nnode_name = \"pve1\"\nrestore { file_id = proxmox_guest_backup.it.file_id }\n}";
    let operations = [
        ("make a lasting disk", vm(""), attached.clone()),
        (
            "grow a lasting disk",
            attached.clone(),
            attached.replace("size = 5", "size = 6"),
        ),
        ("take a disk over", vm(&slot("size = 5")), taking),
        ("destroy a lasting disk", attached, vm("")),
        (
            "destroy a removed disk",
            vm(&slot("delete_on_removal = true")),
            vm(""),
        ),
        (
            "reimage",
            guarded.clone(),
            guarded.replace("a.qcow2", "b.qcow2"),
        ),
        ("snapshot", vm(""), vm("") + snapshot),
        (
            "destroy after a backup",
            vm("backup_before_destroy { datastore_id = \"local\" }"),
            String::new(),
        ),
        ("place", String::new(), placement.into()),
        (
            "roll back",
            vm("") + snapshot,
            vm("")
                + snapshot
                + "\nresource \"proxmox_guest_rollback\" \"it\" {\nvm_id = 100\nname = \"clean\"\n}",
        ),
        ("restore", backup.clone(), backup + restored),
    ];
    Vec::from(operations.map(|(name, before, after)| Operation {
        name: name.into(),
        before,
        after,
    }))
}

/// A cluster at the start of the operation.
fn prepare(operation: &Operation) -> (Sandbox, Scenario) {
    let pve = sandbox();
    std::fs::write(
        pve.storage_path("local")
            .join("template/cache/debian.tar.gz"),
        "archive",
    )
    .unwrap();
    for image in ["import/a.qcow2", "import/b.qcow2"] {
        std::fs::write(
            pve.storage_path("local").join(image),
            pve_sandbox::qcow2_image(1 << 30),
        )
        .unwrap();
    }
    for (path, params) in [
        ("qemu", json!({"vmid": 9000, "scsi0": "local-lvm:4"})),
        ("qemu/9000/template", Value::Null),
        (
            "lxc",
            json!({"vmid": 9001, "ostemplate": "local:vztmpl/debian.tar.gz", "rootfs": "local-lvm:8", "unprivileged": 1}),
        ),
        ("lxc/9001/template", Value::Null),
    ] {
        pve.api("POST", &format!("/nodes/pve1/{path}"), params)
            .unwrap();
    }
    let tf = Scenario::new().with_sandbox(&pve);
    tf.log_in_as_root(&pve);
    tf.env("PROXMOX_VE_REQUEST_TIMEOUT", "2s")
        .write("boot.iso", "image");
    if !operation.before.is_empty() {
        tf.config(&operation.before).apply_only();
    }
    tf.config(format!("provider \"proxmox\" {{}}\n{}", operation.after));
    pve.clear_requests();
    (pve, tf)
}

/// What matters of the cluster, without the ids and names that a second try may change.
fn outcome(pve: &Sandbox) -> Value {
    let guests = pve.vmids().into_iter().map(|vmid| {
        let mut options = pve.guest_config(vmid);
        json!([
            pve.node_of(vmid),
            pve.is_running(vmid),
            options.remove("cores"),
            options.remove("description"),
            options.remove("lock"),
            pve.pending_options(vmid)
        ])
    });
    // A second try may leave a second backup, or the disk of its first import as `unusedN`.
    let (backups, mut volumes): (Vec<_>, Vec<_>) = pve
        .volumes()
        .into_iter()
        .partition(|it| it.content == "backup");
    let is_spare = |volume: &pve_sandbox::Volume| {
        let options = volume
            .owner
            .map(|it| pve.guest_config(it))
            .unwrap_or_default();
        pve.origin_of(volume)
            .is_some_and(|it| it.ends_with("b.qcow2"))
            && options
                .iter()
                .any(|(key, it)| key.starts_with("unused") && *it == volume.volid)
    };
    volumes.retain(|it| it.owner.is_none_or(|id| !pve.vmids().contains(&id)) || !is_spare(it));
    let mut sizes: Vec<u64> = volumes.iter().map(|volume| volume.size).collect();
    sizes.sort_unstable();
    json!([
        guests.collect::<Vec<_>>(),
        sizes,
        backups.is_empty(),
        std::fs::read(pve.storage_path("local").join("template/iso/boot.iso")).ok()
    ])
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Target {
    method: String,
    path: String,
    /// How many such requests come before it.
    earlier: usize,
}

/// Each request of the last run. The polls of one task count as one, since their number varies and
/// a seed has to pick the same cases each time.
fn requests_of(pve: &Sandbox) -> Vec<Target> {
    let mut requests = pve.requests();
    requests.dedup_by(|a, b| a.path == b.path && a.path.contains("/tasks/"));
    let mut targets: Vec<Target> = Vec::new();
    for request in requests {
        let path = if request.path.contains("/tasks/") {
            "*/tasks/*".to_owned()
        } else {
            request.path
        };
        let earlier = targets
            .iter()
            .filter(|other| other.method == request.method && other.path == path)
            .count();
        targets.push(Target {
            method: request.method,
            path,
            earlier,
        });
    }
    targets.sort();
    targets
}

fn survive(operation: &Operation, expected: &Value, target: &Target, fault: &Fault) {
    let (pve, tf) = prepare(operation);
    let data =
        |pve: &Sandbox| -> Vec<u64> { pve.volumes().iter().map(|volume| volume.data).collect() };
    let before = data(&pve);
    pve.inject(
        When::request(&target.method, &target.path).skip(target.earlier),
        fault.clone(),
    );
    let mut apply = tf.spawn_apply();
    if matches!(fault, Fault::Pause) {
        // The count of polls varies, so the request may never come.
        while !apply.has_ended() && !pve.wait_for_fault(Duration::from_millis(20)) {}
        if !apply.has_ended() {
            apply.interrupt();
            std::thread::sleep(Duration::from_millis(200));
        }
        pve.clear_faults();
    }
    let run = apply.wait();
    pve.clear_faults();
    assert!(pve.wait_for_tasks(PATIENCE));
    // What only root can clear is cleared as the message says, and in no other way.
    for diagnostic in run.errors().iter().chain(run.warnings().iter()) {
        pve.follow_advice(&diagnostic.detail);
    }
    tf.apply();
    // After Ctrl-C the disk may be detached when the provider has ended, and then nothing names it.
    if operation.name == "destroy a removed disk" && matches!(fault, Fault::Pause) {
        pve.follow_advice("  qm set 100 --delete unused0");
    }
    assert_eq!(&outcome(&pve), expected);
    assert!(
        operation.name.starts_with("destroy")
            || before.iter().all(|volume| data(&pve).contains(volume)),
        "a volume was lost"
    );
}

#[test]
fn one_more_apply_converges_after_any_fault() {
    let mut operations = operations();
    if let Ok(names) = std::env::var("FAULT_OPERATIONS") {
        operations.retain(|it| names.split(',').any(|name| it.name.contains(name)));
    }
    let mut cases = Vec::new();
    for operation in &operations {
        let (pve, tf) = prepare(operation);
        tf.apply_only();
        let expected = outcome(&pve);
        for request in requests_of(&pve) {
            // These do nothing to a read.
            let matters = |fault: &&Fault| {
                request.method != "GET"
                    || !matches!(
                        fault,
                        Fault::HeldLock | Fault::FailedTask | Fault::LostQuorum | Fault::NoWorker
                    )
            };
            cases.extend(
                FAULTS
                    .iter()
                    .filter(matters)
                    .map(|fault| (operation, expected.clone(), fault, request.clone())),
            );
        }
    }
    let seed = std::env::var("FAULT_SEED").map_or(1, |seed| seed.parse().unwrap());
    cases.shuffle(&mut StdRng::seed_from_u64(seed));
    let count = std::env::var("FAULTS").map_or(SAMPLE, |count| {
        if count == "all" {
            cases.len()
        } else {
            count.parse().unwrap()
        }
    });
    if count < cases.len() {
        announce(&format!(
            "all but {count} of {} fault cases (seed {seed}); `make faults` runs them",
            cases.len()
        ));
    }
    let queue = Mutex::new(cases.into_iter().take(count));
    let failed = Mutex::new(Vec::new());
    let work = || {
        let next = || queue.lock().unwrap().next();
        while let Some((operation, expected, fault, target)) = next() {
            let case = format!("{}: {fault:?} at {target:?}", operation.name);
            println!("{case}");
            let run = AssertUnwindSafe(|| survive(operation, &expected, &target, fault));
            if catch_unwind(run).is_err() {
                eprintln!("FAILED {case}");
                failed.lock().unwrap().push(case);
            }
        }
    };
    // Many cases wait for a time-out, so there are more workers than cores. Their names split them
    // between the two CLIs.
    let workers = std::thread::available_parallelism().unwrap().get() + 1;
    std::thread::scope(|scope| {
        for worker in 0..workers {
            std::thread::Builder::new()
                .name(worker.to_string())
                .spawn_scoped(scope, work)
                .unwrap();
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "{failed:#?}");
}
