//! A small guest for the tests of this folder, with one attribute of each sort.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::{collection, option};
use pve::api::Options;
use serde_json::{Value as Json, json};
use tfplugin::{Attr, Schema, Value};

use super::encode::Encoded;
use super::{Declare, Encoder, Origin, Record, Slot, merge, observe};
use crate::proxmox::guest::common::{flag, startup, text};
use crate::proxmox::object::binding::Bind;

pub static ATTRIBUTES: LazyLock<Vec<Attr>> = LazyLock::new(|| {
    let disk = vec![
        Attr::string("interface", "").required(),
        Attr::string("volume", "").required().head("file"),
        flag("ssd", "").property("ssd").live(),
    ];
    let port = vec![Attr::string("device", "").required().head("device")];
    let by_interface = Slot::Named {
        field: "interface",
        holds: |key, _| key.starts_with("scsi"),
    };
    vec![
        text("name", "").key("name"),
        text("machine", "").key("machine").sticky(true),
        Attr::int("cores", "").default(1).key("cores").restarts(),
        Attr::bool("on_boot", "")
            .default(true)
            .key("onboot")
            .absent(false)
            .not_inherited(),
        startup(),
        Attr::blocks("disk", "", disk).slot(by_interface).restarts(),
        Attr::blocks("port", "", port)
            .slot(Slot::Indexed("port"))
            .root_only(),
    ]
});

pub fn conform(config: Json) -> Value {
    Schema::new("", ATTRIBUTES.clone()).conform(&config.into())
}

pub fn disk(interface: &str) -> Json {
    json!({"interface": interface, "volume": format!("s:{interface}")})
}

/// No configuration from here names `scsi9`.
pub fn any_config() -> impl Strategy<Value = Value> {
    let disks = collection::btree_map("scsi[0-2]", option::of(any::<bool>()), 0..3)
        .prop_map(Vec::from_iter)
        .prop_shuffle();
    let scalars = (
        option::of("[ab]?"),
        option::of("pc|q35"),
        option::of(1..4),
        option::of(any::<bool>()),
    );
    let startup = collection::vec(option::of(0..3), 0..2);
    let ports = collection::vec("tty[01]", 0..3);
    (scalars, startup, disks, ports).prop_map(
        |((name, machine, cores, on_boot), startup, disks, ports)| {
            let disks = disks.iter().map(
                |(slot, ssd)| json!({"interface": slot, "volume": format!("s:{slot}"), "ssd": ssd}),
            );
            conform(json!({
                "name": name, "machine": machine, "cores": cores, "on_boot": on_boot,
                "startup": Vec::from_iter(startup.iter().map(|order| json!({"order": order}))),
                "disk": Vec::from_iter(disks),
                "port": Vec::from_iter(ports.iter().map(|device| json!({"device": device}))),
            }))
        },
    )
}

pub struct Sample {
    pub state: Value,
    pub record: Record,
}

impl Sample {
    /// Just imported, with options and properties that the attributes do not cover.
    pub fn imported() -> Self {
        let options = Options::from_iter([
            ("name", "old"),
            ("cores", "2"),
            ("startup", "order=5,up=9"),
            ("scsi9", "s:hand,mbps=5"),
            ("foreign", "1"),
        ]);
        let state = observe(&ATTRIBUTES, &options, &Value::Null, true);
        let mut record = Record::of_import(&ATTRIBUTES, &state);
        record.options = options;
        Self { state, record }
    }

    pub fn after(configs: impl IntoIterator<Item = Value>) -> Self {
        let mut sample = Self::imported();
        for config in configs {
            sample.apply(&config);
        }
        sample
    }

    pub fn plan(&self, config: &Value) -> Value {
        merge(
            &ATTRIBUTES,
            config,
            &self.state,
            &self.record,
            Origin::Guest,
        )
    }

    pub fn encode(&self, prior: &Value, wanted: &Value) -> Encoded {
        let encoder = Encoder {
            current: &self.record.options,
            declared: &self.record.declared,
            creating: false,
            planning: false,
        };
        encoder.encode(&ATTRIBUTES, prior, wanted).unwrap()
    }

    pub fn apply(&mut self, config: &Value) {
        let planned = self.plan(config);
        self.record.declare(&ATTRIBUTES, config);
        self.record.options = self.encode(&self.state, &planned).options;
        self.state = observe(&ATTRIBUTES, &self.record.options, &planned, false);
        self.record.applied(&ATTRIBUTES, config, &self.state);
    }
}
