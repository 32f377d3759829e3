//! The steps, and what the cluster must hold after each.

use acceptance_tests::{Action, Plan, ProxmoxApi, Scenario};

const FIRST: &str = "proxmox_virtual_environment_vm.first";

pub struct Job<'a> {
    pub tf: &'a Scenario,
    pub api: &'a ProxmoxApi,
    pub node: &'a str,
    pub first: u32,
    pub clones: &'a [u32],
    /// The pool that the clones join.
    pub pool: &'a str,
    pub makes_pool: bool,
    pub uploads_snippet: bool,
}

fn clone(index: usize) -> String {
    format!("proxmox_virtual_environment_vm.clone[{index}]")
}

fn show_warnings(applied: &Plan) {
    print!("{}", applied.warnings);
}

impl Job<'_> {
    fn setting(&self, id: u32, key: &str) -> String {
        let path = format!("/nodes/{}/qemu/{id}/config", self.node);
        self.api.get(&path)[key].to_string()
    }

    fn process_of(&self, id: u32) -> Option<u64> {
        let path = format!("/nodes/{}/qemu/{id}/status/current", self.node);
        self.api.get(&path)["pid"].as_u64()
    }

    pub fn run(&self) {
        self.make_template();
        self.make_clones();
        self.edit_clones();
        self.import();
    }

    fn make_template(&self) {
        let (tf, first) = (self.tf, self.first);
        println!("Create a VM.");
        show_warnings(&tf.config(include_str!("first.tf")).apply());
        assert!(self.setting(first, "scsi0").contains("size=1G"));
        assert!(
            self.setting(first, "description")
                .contains("é, 100% & more")
        );
        let network = self.setting(first, "net0");

        println!("Rename it, give it more memory, and make it a template.");
        tf.edit("\"provider-test\"", "\"provider-test-base\"")
            .edit("dedicated = 64", "dedicated = 128")
            .edit("template    = false", "template = true");
        show_warnings(&tf.apply().does(&[(FIRST, Action::Update)]));
        assert_eq!(self.setting(first, "template"), "1");
        assert!(self.setting(first, "memory").contains("128"));
        assert_eq!(self.setting(first, "net0"), network);
    }

    fn make_clones(&self) {
        let tf = self.tf;
        println!(
            "Clone it {} times at once, grow each disk, and start them.",
            self.clones.len()
        );
        show_warnings(
            &tf.config(tf.read("main.tf") + include_str!("clones.tf"))
                .apply(),
        );
        let pool = self.api.get(&format!("/pools?poolid={}", self.pool));
        for id in self.clones.iter().copied() {
            let disk = self.setting(id, "scsi0");
            assert!(
                disk.contains("size=2G") && !disk.contains("base-"),
                "{disk}"
            );
            assert!(self.process_of(id).is_some(), "VM {id} does not run");
            let mut members = pool[0]["members"].as_array().into_iter().flatten();
            assert!(members.any(|member| member["vmid"] == id));
            let snippet = self.setting(id, "cicustom");
            assert_eq!(snippet.contains("provider-test"), self.uploads_snippet);
        }
    }

    fn edit_clones(&self) {
        println!("Tag them and grow their disks again, while they run.");
        let processes = || Vec::from_iter(self.clones.iter().map(|id| self.process_of(*id)));
        let before = processes();
        self.tf
            .edit("[\"clone\"]", "[\"clone\", \"edited\"]")
            .edit("size      = 2", "size = 3");
        let applied = self.tf.apply();
        show_warnings(&applied);
        assert_eq!(applied.actions.len(), self.clones.len());
        for (index, id) in self.clones.iter().enumerate() {
            assert_eq!(applied.action(&clone(index)), Some(Action::Update));
            assert!(self.setting(*id, "scsi0").contains("size=3G"));
            assert!(self.setting(*id, "tags").contains("edited"));
        }
        assert_eq!(processes(), before, "a clone was restarted");
    }

    /// The state is put back if the import fails, so that the destroy still knows every VM.
    fn import(&self) {
        println!("Forget them all, and import them.");
        let tf = self.tf;
        let ids = self.clones.iter().enumerate();
        let mut objects =
            Vec::from_iter(ids.map(|(index, id)| (clone(index), format!("{}/{id}", self.node))));
        objects.push((FIRST.into(), self.first.to_string()));
        if self.makes_pool {
            objects.push((
                "proxmox_virtual_environment_pool.new[0]".into(),
                self.pool.into(),
            ));
        }
        let digests = || {
            Vec::from_iter(
                self.clones
                    .iter()
                    .chain([&self.first])
                    .map(|id| self.setting(*id, "digest")),
            )
        };
        let before = digests();
        let _restore = RestoreOnPanic(tf, tf.read("terraform.tfstate"));
        let addresses = objects.iter().map(|(address, _)| address.as_str());
        tf.run(&Vec::from_iter(
            ["state", "rm"].into_iter().chain(addresses),
        ))
        .succeeds();
        let blocks = objects
            .iter()
            .map(|(to, id)| format!("import {{\nto = {to}\nid = {id:?}\n}}\n"));
        tf.write("imports.tf", blocks.collect::<String>());
        let applied = tf.apply();
        for (address, _) in &objects {
            assert_eq!(applied.action(address), Some(Action::Import), "{address}");
        }
        assert_eq!(digests(), before, "the import changed a VM");
    }
}

struct RestoreOnPanic<'a>(&'a Scenario, String);

impl Drop for RestoreOnPanic<'_> {
    fn drop(&mut self) {
        self.0.write("imports.tf", "");
        if std::thread::panicking() {
            self.0.write("terraform.tfstate", &self.1);
        }
    }
}
