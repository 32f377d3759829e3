//! What a test can do to guests, and learn about them, behind the API's back.

use super::{
    Guest,
    files::{GuestFile, absolute},
    formats::cidr,
};
use crate::{Sandbox, Volume, property::Properties, router::Call, tasks::Task};
use std::{collections::BTreeMap, net::IpAddr, time::Duration};

/// The agent inside a VM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Agent {
    #[default]
    Answering,
    /// Not installed: every call fails, after three seconds.
    Silent,
    /// Silent for this long after each boot.
    Late(Duration),
}

/// Kept by VMID, so that it can be set before the guest exists.
#[derive(Clone, Default)]
pub struct Behaviour {
    agent: Option<Agent>,
    pub addresses: Vec<(String, Vec<(IpAddr, u8)>)>,
    pub address_delay: Duration,
    pub ignores_shutdown: bool,
    pub refuses_unplug: bool,
    pub fails_to_migrate: bool,
}

#[derive(Clone, Default)]
pub struct Controls {
    behaviours: BTreeMap<u32, Behaviour>,
    default_agent: Agent,
    pub exclusive_clones: bool,
    /// The source of each clone under way, by new VMID.
    pub cloning: BTreeMap<u32, u32>,
}

impl Controls {
    pub fn of(&self, vmid: u32) -> Behaviour {
        self.behaviours.get(&vmid).cloned().unwrap_or_default()
    }

    pub fn agent_answers(&self, guest: &Guest) -> bool {
        match self.of(guest.vmid).agent.unwrap_or(self.default_agent) {
            Agent::Answering => true,
            Agent::Silent => false,
            Agent::Late(delay) => guest.booted_at.elapsed() >= delay,
        }
    }
}

/// The `set_` methods may name a guest that does not exist yet. The others panic on one.
impl Sandbox {
    fn with_guest<T>(&self, vmid: u32, action: impl FnOnce(&mut Guest) -> T) -> T {
        action(
            self.shared
                .cluster()
                .guests
                .get_mut(&vmid)
                .unwrap_or_else(|| panic!("there is no guest {vmid}")),
        )
    }

    fn set_behaviour(&self, vmid: u32, change: impl FnOnce(&mut Behaviour)) {
        change(
            self.shared
                .cluster()
                .controls
                .behaviours
                .entry(vmid)
                .or_default(),
        );
    }

    /// Of every VM and container, ascending.
    pub fn vmids(&self) -> Vec<u32> {
        self.shared.cluster().guests.keys().copied().collect()
    }

    pub fn node_of(&self, vmid: u32) -> String {
        self.with_guest(vmid, |guest| guest.node.clone())
    }

    /// The options in effect, as text, with `cipassword` unmasked.
    pub fn guest_config(&self, vmid: u32) -> BTreeMap<String, String> {
        self.with_guest(vmid, |guest| guest.config.clone())
    }

    /// The options whose change or deletion waits for a restart.
    pub fn pending_options(&self, vmid: u32) -> Vec<String> {
        self.with_guest(vmid, |guest| guest.changing())
    }

    pub fn is_running(&self, vmid: u32) -> bool {
        self.with_guest(vmid, |guest| guest.running)
    }

    /// Counts starts, reboots and resets. A live migration is none of them.
    pub fn boots(&self, vmid: u32) -> u32 {
        self.with_guest(vmid, |guest| guest.boots)
    }

    /// The options that a VM's cloud-init image was last built from.
    pub fn cloud_init_image(&self, vmid: u32) -> Option<Properties> {
        self.with_guest(vmid, |guest| guest.cloud_init.clone())
    }

    /// The volume that an option such as `scsi0`, `unused0` or `rootfs` refers to.
    pub fn disk(&self, vmid: u32, option: &str) -> Option<Volume> {
        let (node, volid) = self.with_guest(vmid, |guest| {
            Some((
                guest.node.clone(),
                super::disks::volume_in(option, guest.get(option)?)?,
            ))
        })?;
        self.shared.cluster().volume(&node, &volid).ok()
    }

    /// The id of the volume that a disk was imported or cloned from.
    pub fn origin_of(&self, disk: &Volume) -> Option<String> {
        disk.origin.clone()
    }

    /// Changes a disk's contents, as its guest would. Panics unless exactly one disk has that id.
    pub fn write_volume(&self, volid: &str, data: u64) {
        let mut cluster = self.shared.cluster();
        let mut named = cluster.volumes.iter_mut().filter(|it| it.volid == volid);
        match (named.next(), named.next()) {
            (Some(volume), None) => volume.data = data,
            _ => panic!("there is no disk {volid}, or one on several nodes"),
        }
    }

    /// Gives a container raw `lxc.*: value` lines, as an edit of its file would.
    pub fn set_raw_lxc(&self, vmid: u32, lines: &str) {
        self.with_guest(vmid, |guest| guest.set("lxc", lines));
    }

    /// Moves a guest at once, as HA would. Its local disks go with it, under the same names.
    pub fn move_guest(&self, vmid: u32, node: &str) {
        let mut cluster = self.shared.cluster();
        assert!(
            cluster.guests.contains_key(&vmid) && cluster.nodes.contains_key(node),
            "there is no guest {vmid} or no node {node}"
        );
        cluster.relocate_guest(vmid, node);
    }

    /// Holds the guest's flock, which its configuration does not show. Calls wait for it, up to the lock time-out.
    pub fn hold_guest_lock(&self, vmid: u32, duration: Duration) {
        let kind = self.with_guest(vmid, |guest| guest.kind);
        self.occupy(vmid, duration, |task| task.locking(kind, vmid));
    }

    /// Sets `lock: backup` for a while. Calls fail on it at once.
    pub fn back_up_guest(&self, vmid: u32, duration: Duration) {
        self.with_guest(vmid, |guest| guest.set("lock", "backup"));
        self.occupy(vmid, duration, |task| {
            task.on_end(move |cluster, _| {
                cluster.clear_lock(vmid);
                Ok(())
            })
        });
    }

    fn occupy(&self, vmid: u32, duration: Duration, describe: impl FnOnce(Task) -> Task) {
        let node = self.node_of(vmid);
        let task = describe(Task::new(&node, "vzdump", vmid)).on_start(move |_, log| {
            log.take_longer(duration);
            Ok(())
        });
        let mut cluster = self.shared.cluster();
        task.spawn(
            &mut cluster,
            &Call {
                internal: true,
                ..Call::from_root(&node)
            },
        )
        .expect("spawning does not fail");
        cluster.advance_tasks();
    }

    /// Makes a VM clone's task fail with a lock time-out while another clone of its source is under way.
    pub fn set_exclusive_clones(&self, exclusive: bool) {
        self.shared.cluster().controls.exclusive_clones = exclusive;
    }

    pub fn set_agent(&self, vmid: u32, agent: Agent) {
        self.set_behaviour(vmid, |behaviour| behaviour.agent = Some(agent));
    }

    /// For the VMs that [`Self::set_agent`] has not named.
    pub fn set_default_agent(&self, agent: Agent) {
        self.shared.cluster().controls.default_agent = agent;
    }

    /// Gives an interface exactly these addresses, as CIDR. A VM's `netN` is `ethN`; another name, such as `docker0`,
    /// adds an interface. Unless told, a device has its configured or a leased address, and a link-local one.
    pub fn set_guest_addresses(&self, vmid: u32, interface: &str, addresses: &[&str]) {
        let parsed = addresses
            .iter()
            .map(|text| cidr(text).unwrap_or_else(|| panic!("{text} is not CIDR")))
            .collect();
        self.set_behaviour(vmid, |behaviour| {
            behaviour.addresses.push((interface.to_owned(), parsed))
        });
    }

    /// For this long after each boot the guest has only loopback and link-local addresses.
    pub fn set_address_delay(&self, vmid: u32, delay: Duration) {
        self.set_behaviour(vmid, |behaviour| behaviour.address_delay = delay);
    }

    /// Makes a shutdown or a reboot run into its time-out.
    pub fn set_ignores_shutdown(&self, vmid: u32, ignores: bool) {
        self.set_behaviour(vmid, |behaviour| behaviour.ignores_shutdown = ignores);
    }

    /// Makes unplugging a device from the running VM fail, which leaves the change pending.
    pub fn set_refuses_unplug(&self, vmid: u32, refuses: bool) {
        self.set_behaviour(vmid, |behaviour| behaviour.refuses_unplug = refuses);
    }

    /// Makes a migration's task fail, as it does when the nodes cannot reach each other over SSH.
    pub fn set_fails_to_migrate(&self, vmid: u32, fails: bool) {
        self.set_behaviour(vmid, |behaviour| behaviour.fails_to_migrate = fails);
    }

    /// A new container has its password in `/etc/shadow` and its keys in `/root/.ssh/authorized_keys`.
    pub fn guest_file(&self, vmid: u32, path: &str) -> Option<GuestFile> {
        self.with_guest(vmid, |guest| {
            guest.system.files.get(&absolute(path)).cloned()
        })
    }

    /// Creates the directories above it too.
    pub fn write_guest_file(&self, vmid: u32, path: &str, file: GuestFile) {
        self.with_guest(vmid, |guest| guest.system.put(path, file));
    }

    pub fn remove_guest_file(&self, vmid: u32, path: &str) {
        self.with_guest(vmid, |guest| guest.system.files.remove(&absolute(path)));
    }

    /// Adds a user and a group. A guest starts with `root`, `daemon`, `www-data`, `nobody` and its `ciuser`.
    pub fn add_guest_user(&self, vmid: u32, name: &str) {
        self.with_guest(vmid, |guest| guest.system.add_user(name));
    }
}
