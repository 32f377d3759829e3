//! Making, pruning and restoring backups.

use super::{Cluster, LXC, QEMU};
use serde_json::{Value, json};
use std::time::Duration;

const VZDUMP: &str = "/nodes/pve1/vzdump";

impl Cluster {
    /// Returns the newest archive's id.
    fn back_up(&self, params: Value) -> String {
        self.ok("POST", VZDUMP, params);
        self.0.archives().pop().unwrap().volume.volid
    }

    fn archive_ids(&self) -> Vec<String> {
        self.0
            .archives()
            .into_iter()
            .map(|it| it.volume.volid)
            .collect()
    }

    #[track_caller]
    fn fails_to_back_up(&self, params: Value, cause: &str) {
        let reply = self.as_token(self.0.token(), "POST", VZDUMP, params);
        assert_eq!(self.exit_status(&reply), "job errors");
        let upid = reply["data"].as_str().unwrap();
        let log = self.get(&format!("/nodes/pve1/tasks/{upid}/log"));
        assert!(log.to_string().contains(cause), "{log}");
    }
}

#[test]
fn a_restored_vm_has_the_data_of_its_backed_up_disks() {
    let cluster = Cluster::with_vm(json!({ "scsi0": "local-lvm:1" }));
    let (base, left_out) = ("local-lvm:vm-100-disk-0", "local-lvm:1,backup=0");
    let vm = json!({
        "vmid": 101, "name": "db", "description": "old", "net0": "virtio,bridge=vmbr0", "ide2": "local-lvm:cloudinit",
        "scsi0": format!("shared:0,import-from={base}"), "scsi1": base, "scsi2": left_out,
    });
    cluster.ok("POST", QEMU, vm);
    cluster.0.write_volume(base, 7);
    cluster.0.set_next_backup_time(1_709_210_096);
    let archive = cluster.back_up(
        json!({ "vmid": 101, "storage": "local", "compress": "zstd", "notes-template": r"{{guestname}}\nmore" }),
    );
    assert_eq!(
        archive,
        "local:backup/vzdump-qemu-101-2024_02_29-12_34_56.vma.zst"
    );
    let listed = cluster.get("/nodes/pve1/storage/local/content?content=backup&vmid=101");
    assert_eq!(
        ["notes", "subtype", "format"].map(|key| &listed[0][key]),
        ["db", "qemu", "vma.zst"]
    );
    let text = cluster.ok(
        "GET",
        &format!("{VZDUMP}/extractconfig"),
        json!({ "volume": archive }),
    );
    assert!(
        text.as_str()
            .unwrap()
            .ends_with("#qmdump#map:scsi1:drive-scsi1:local-lvm:raw:\n")
    );
    cluster.0.write_volume(base, 8);

    cluster.ok("POST", QEMU, json!({ "vmid": 102, "archive": archive }));
    let (old, same) = (cluster.0.guest_config(101), cluster.0.guest_config(102));
    assert_eq!(
        (&same["net0"], &same["smbios1"]),
        (&old["net0"], &old["smbios1"])
    );
    assert_ne!(same["vmgenid"], old["vmgenid"]);
    assert_eq!(same["description"], format!("old\nscsi2: {}", old["scsi2"]));
    assert_eq!(same["ide2"], "local-lvm:vm-102-cloudinit,media=cdrom");
    assert_eq!(cluster.data(102, "scsi1"), 7);
    let disk = cluster.0.disk(102, "scsi0").unwrap();
    assert_eq!(cluster.0.origin_of(&disk).as_deref(), Some(base));

    let other = json!({ "vmid": 103, "archive": archive, "unique": 1, "storage": "local-zfs", "description": "new" });
    cluster.ok("POST", QEMU, other);
    let other = cluster.0.guest_config(103);
    assert!(other["net0"] != old["net0"] && other["smbios1"] != old["smbios1"]);
    assert_eq!(
        [&other["description"], &other["scsi0"]],
        ["new", "local-zfs:vm-103-disk-0,size=1G"]
    );

    let misplaced = json!({ "vmid": 104, "archive": archive, "storage": "local" });
    cluster.refused("POST", QEMU, misplaced, "'images' is not available");
    assert!(cluster.0.guest_config(104).is_empty());
}

#[test]
fn a_mount_point_comes_back_empty_unless_it_asked_for_backups() {
    let cluster = Cluster::with_container(json!({
        "rootfs": "local-lvm:0.5", "mp0": "local-lvm:1,mp=/a,backup=1", "mp1": "local-lvm:1,mp=/b",
    }));
    cluster.post("ct/status/start");
    let archive = cluster.back_up(json!({ "vmid": 200, "mode": "stop" }));
    assert_eq!((cluster.0.is_running(200), cluster.0.boots(200)), (true, 2));
    let restore = json!({ "vmid": 201, "ostemplate": archive, "restore": 1, "storage": "local-zfs", "hostname": "copy" });
    cluster.ok("POST", LXC, restore);
    let kept = ["rootfs", "mp0", "mp1"].map(|key| cluster.data(200, key) == cluster.data(201, key));
    assert_eq!(kept, [true, true, false]);
    let config = cluster.0.guest_config(201);
    assert_eq!(
        [&config["hostname"], &config["rootfs"]],
        ["copy", "local-zfs:subvol-201-disk-0,size=512M"]
    );
}

#[test]
fn a_backup_prunes_older_ones_unless_told_otherwise() {
    let cluster = Cluster::with_vm(json!({}));
    cluster.ok(
        "PUT",
        "/storage/local",
        json!({ "prune-backups": "keep-last=2" }),
    );
    let protected = cluster.back_up(json!({ "vmid": 100, "storage": "local", "protected": 1 }));
    let [first, second] = [(); 2].map(|()| cluster.back_up(json!({ "vmid": 100 })));
    cluster.fails_to_back_up(json!({ "vmid": 100, "remove": 0 }), "max backup limit of 2");
    let checkpoint = cluster.0.checkpoint();
    cluster.back_up(json!({ "vmid": 100, "prune-backups": "keep-all=1" }));
    assert_eq!(cluster.archive_ids().len(), 4);
    cluster.0.restore(&checkpoint);
    assert_eq!(cluster.archive_ids(), [&*protected, &first, &second]);
    let third = cluster.back_up(json!({ "vmid": 100 }));
    assert_eq!(cluster.archive_ids(), [protected, second, third]);
}

#[test]
fn a_rule_skips_the_periods_that_an_earlier_one_covers() {
    let cluster = Cluster::with_vm(json!({}));
    let job = json!({ "vmid": 100, "prune-backups": "keep-last=1,keep-daily=1" });
    let [_, yesterday, _, last] = [1, 2, 25, 26].map(|hour| {
        cluster.0.set_next_backup_time(hour * 3600);
        cluster.back_up(job.clone())
    });
    assert_eq!(cluster.archive_ids(), [yesterday, last]);
}

#[test]
fn backups_lock_their_guests_and_take_turns() {
    let cluster = Cluster::with_vm(json!({}));
    assert_eq!(
        cluster.ok("POST", "/nodes/pve2/vzdump", json!({ "vmid": 100 })),
        "OK"
    );
    let barred = cluster.0.account_without("barred", &["VM.Backup"]);
    let reply = cluster.as_token(&barred.token, "POST", VZDUMP, json!({ "vmid": 100 }));
    assert!(
        cluster
            .exit_status(&reply)
            .contains("(/vms/100, VM.Backup)")
    );
    cluster.fails_to_back_up(json!({ "vmid": "100,999" }), "unable to find VM '999'");

    cluster
        .0
        .set_task_duration_of("vzdump", Duration::from_secs(1));
    let replies = [(); 2]
        .map(|()| cluster.as_token(cluster.0.token(), "POST", VZDUMP, json!({ "vmid": 100 })));
    cluster.refused(
        "PUT",
        "vm/config",
        json!({ "cores": 2 }),
        "VM is locked (backup)",
    );
    assert_eq!(replies.map(|reply| cluster.exit_status(&reply)), ["OK"; 2]);
    assert_eq!(cluster.archive_ids().len(), 3);
}
