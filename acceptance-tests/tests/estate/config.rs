//! What the user wants, and the HCL that says so.

use std::fmt::Write;

pub const ARCHIVE: &str = "local:vztmpl/debian.tar.zst";
pub const GRANTEE: &str = "dev@pve";
pub const RULE: &str = "anywhere";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Vm,
    Container,
}

impl Kind {
    pub fn pick<T>(self, vm: T, container: T) -> T {
        match self {
            Self::Vm => vm,
            Self::Container => container,
        }
    }

    /// Where a guest has its data disk: a VM's slot, or a container's path.
    pub fn data_place(self) -> &'static str {
        self.pick("scsi1", "/data")
    }

    pub fn loan_place(self) -> &'static str {
        self.pick("scsi2", "/borrowed")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Disk {
    pub storage: &'static str,
    pub gibibytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Blank,
    Archive(&'static str),
    Clone { of: u32, full: bool },
}

/// The data disk of another guest.
#[derive(Clone, Debug, PartialEq)]
pub enum Loan {
    /// Through a reference to the resource of this name.
    Follows(String),
    /// By its id, so that Terraform knows of no dependency.
    Names(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Guest {
    /// Of the resource, and of the guest in Proxmox.
    pub name: String,
    pub kind: Kind,
    pub vmid: Option<u32>,
    pub node: &'static str,
    pub source: Source,
    /// A clone leaves it as its template has it.
    pub system: Option<Disk>,
    /// The name of the system disk's volume, once that has gone from `scsi0` to `virtio0`.
    pub on_virtio: Option<String>,
    pub data: Option<Disk>,
    pub loan: Option<Loan>,
    /// Stands for a setting that needs a restart.
    pub revision: u32,
    pub started: bool,
    pub protected: bool,
    pub template: bool,
    pub under_ha: bool,
    pub granted: bool,
    /// The port that its one firewall rule opens.
    pub port: Option<u16>,
}

impl Guest {
    pub fn new(name: &str, kind: Kind, vmid: u32, storage: &'static str) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            vmid: Some(vmid),
            node: "pve1",
            source: kind.pick(Source::Blank, Source::Archive(ARCHIVE)),
            system: disk_on(storage),
            on_virtio: None,
            data: None,
            loan: None,
            revision: 1,
            started: true,
            protected: false,
            template: false,
            under_ha: false,
            granted: false,
            port: None,
        }
    }

    pub fn cloned(name: &str, kind: Kind, vmid: u32, of: u32, full: bool) -> Self {
        Self {
            source: Source::Clone { of, full },
            system: None,
            ..Self::new(name, kind, vmid, "")
        }
    }

    pub fn address(&self) -> String {
        format!("{}.{}", self.resource_type(), self.name)
    }

    fn resource_type(&self) -> String {
        let kind = self.kind.pick("vm", "container");
        format!("proxmox_virtual_environment_{kind}")
    }

    pub fn runs(&self) -> bool {
        self.started && !self.template
    }

    pub fn system_place(&self) -> &'static str {
        let slot = self.on_virtio.as_ref().map_or("scsi0", |_| "virtio0");
        self.kind.pick(slot, "rootfs")
    }

    /// Its own disks that the configuration declares, by place.
    pub fn disks(&self) -> Vec<(&'static str, &Disk)> {
        let all = [
            (self.system_place(), &self.system),
            (self.kind.data_place(), &self.data),
        ];
        all.into_iter()
            .filter_map(|(place, disk)| Some((place, disk.as_ref()?)))
            .collect()
    }

    pub fn borrows_from(&self, owner: &str) -> bool {
        matches!(&self.loan, Some(Loan::Follows(name)) if name == owner)
    }
}

pub fn disk_on(storage: &'static str) -> Option<Disk> {
    Some(Disk {
        storage,
        gibibytes: 2,
    })
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub guests: Vec<Guest>,
}

impl Config {
    pub fn guest(&self, name: &str) -> Option<&Guest> {
        self.guests.iter().find(|guest| guest.name == name)
    }

    pub fn hcl(&self) -> String {
        let mut hcl = String::from("provider \"proxmox\" {}\n");
        for guest in &self.guests {
            hcl += &self.resource(guest);
            hcl += &dependants(guest);
        }
        let under_ha = self.guests.iter().filter(|guest| guest.under_ha);
        let members: Vec<_> = under_ha
            .map(|guest| format!("proxmox_haresource.{}.resource_id", guest.name))
            .collect();
        if !members.is_empty() {
            let _ = writeln!(
                hcl,
                "resource \"proxmox_harule\" \"{RULE}\" {{\n  rule = \"{RULE}\"\n  type = \"node-affinity\"\n  \
                 nodes = {{ pve1 = 1, pve2 = 1, pve3 = 1 }}\n  resources = [{}]\n}}",
                members.join(", ")
            );
        }
        hcl
    }

    fn resource(&self, guest: &Guest) -> String {
        let Guest { name, revision, .. } = guest;
        let mut lines = vec![
            format!("node_name = {:?}\n  migrate = true", guest.node),
            format!("started = {}", guest.runs()),
            format!("protection = {}", guest.protected),
            format!("template = {}", guest.template),
        ];
        lines.extend(guest.vmid.map(|vmid| format!("vm_id = {vmid}")));
        lines.push(guest.kind.pick(
            format!("name = {name:?}\n  cpu {{ cores = {revision} }}\n  network_device {{ bridge = \"vmbr0\" }}"),
            format!(
                "initialization {{\n    hostname = {name:?}\n    dns {{ domain = \"r{revision}.example\" }}\n  }}\n  \
                 network_interface {{ name = \"eth0\" }}"
            ),
        ));
        lines.extend(self.source(guest));
        for (place, Disk { storage, gibibytes }) in guest.disks() {
            let (storage, size) = (format!("{storage:?}"), gibibytes.to_string());
            let written = guest.on_virtio.as_ref().filter(|_| place == "virtio0");
            lines.push(match (guest.kind, place) {
                (Kind::Vm, _) => {
                    let path = written.map_or("null".to_owned(), |name| format!("{name:?}"));
                    vm_disk(place, &storage, &path, &size)
                }
                (_, "rootfs") => {
                    format!("disk {{\n    datastore_id = {storage}\n    size = {size}\n  }}")
                }
                _ => mount_point(place, &storage, &format!("\"{size}G\"")),
            });
        }
        lines.extend(guest.loan.as_ref().map(|loan| self.loan(guest.kind, loan)));
        let (kind, body) = (guest.resource_type(), lines.join("\n  "));
        format!("resource {kind:?} {name:?} {{\n  {body}\n}}\n")
    }

    fn source(&self, guest: &Guest) -> Option<String> {
        Some(match guest.source {
            Source::Blank => return None,
            Source::Archive(file) => {
                format!("operating_system {{ template_file_id = {file:?} }}\n  unprivileged = true")
            }
            Source::Clone { of, full } => {
                let mut others = self.guests.iter().filter(|other| other.name != guest.name);
                let template = others.find(|other| other.vmid == Some(of) && other.template);
                let id = template.map_or(of.to_string(), |it| format!("{}.vm_id", it.address()));
                format!("clone {{\n    vm_id = {id}\n    full = {full}\n  }}")
            }
        })
    }

    fn loan(&self, kind: Kind, loan: &Loan) -> String {
        let place = kind.loan_place();
        match (loan, kind) {
            (Loan::Follows(owner), _) => {
                let owner = self.guest(owner).expect("the lender is declared");
                let vm_block = format!("disk[{}]", owner.disks().len() - 1);
                let block = kind.pick(vm_block.as_str(), "mount_point[0]");
                let of = |field| format!("{}.{block}.{field}", owner.address());
                let path = of("path_in_datastore");
                kind.pick(
                    vm_disk(place, &of("datastore_id"), &path, &of("size")),
                    mount_point(place, &path, "null"),
                )
            }
            (Loan::Names(volid), Kind::Vm) => {
                let (storage, name) = volid.split_once(':').expect("a volume id");
                vm_disk(place, &format!("{storage:?}"), &format!("{name:?}"), "null")
            }
            (Loan::Names(volid), _) => mount_point(place, &format!("{volid:?}"), "null"),
        }
    }
}

fn vm_disk(slot: &str, storage: &str, path: &str, size: &str) -> String {
    format!(
        "disk {{\n    interface = {slot:?}\n    datastore_id = {storage}\n    path_in_datastore = {path}\n    size = {size}\n  }}"
    )
}

fn mount_point(path: &str, volume: &str, size: &str) -> String {
    format!("mount_point {{\n    path = {path:?}\n    volume = {volume}\n    size = {size}\n  }}")
}

/// What Proxmox deletes along with the guest.
fn dependants(guest: &Guest) -> String {
    let (name, address, mut hcl) = (&guest.name, guest.address(), String::new());
    if guest.under_ha {
        let kind = guest.kind.pick("vm", "ct");
        let state = if guest.started { "started" } else { "stopped" };
        let _ = writeln!(
            hcl,
            "resource \"proxmox_haresource\" {name:?} {{\n  resource_id = \"{kind}:${{{address}.vm_id}}\"\n  state = {state:?}\n}}"
        );
    }
    if guest.granted {
        let _ = writeln!(
            hcl,
            "resource \"proxmox_acl\" {name:?} {{\n  path = \"/vms/${{{address}.vm_id}}\"\n  user_id = {GRANTEE:?}\n  role_id = \"PVEVMUser\"\n}}"
        );
    }
    if let Some(port) = guest.port {
        let id = guest.kind.pick("vm_id", "container_id");
        let _ = writeln!(
            hcl,
            "resource \"proxmox_virtual_environment_firewall_rules\" {name:?} {{\n  node_name = {address}.node_name\n  {id} = {address}.vm_id\n  \
             rule {{\n    type = \"in\"\n    action = \"ACCEPT\"\n    proto = \"tcp\"\n    dport = \"{port}\"\n  }}\n}}"
        );
    }
    hcl
}
