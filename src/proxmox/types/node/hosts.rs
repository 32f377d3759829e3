//! `proxmox_virtual_environment_hosts`

use std::net::IpAddr;

use pve::api::{self, Options};
use tfplugin::{Attr, Diagnostics, Nesting, Type, Value};

use super::settings;
use crate::proxmox::object::binding::{Bind, Reader};
use crate::proxmox::object::text::ip_address;
use crate::proxmox::object::{Names, NotInSource, Object, Update};

pub fn hosts() -> Object {
    let doc = "A node's `/etc/hosts`. A change writes the whole file, without its comments. Destroying this leaves it as it is.";
    let path = "nodes/{node_name=node}/hosts";
    Object {
        id: Some("{node_name}_hosts"),
        update: Update::Changes,
        is_updated_by_post: true,
        takes_digest: true,
        read_with: Some(("/", "Sys.Audit")),
        validate: warn_of_nameless_node,
        ..settings::settings(Object::new(Names::Long("hosts"), path, doc, attributes))
    }
}

fn entries(options: &Options, key: &str) -> Value {
    let lines = options.get(key).unwrap_or_default().lines();
    Value::list(lines.filter_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address = ("address", words.next()?.into());
        Some(Value::object([address, ("hostnames", Value::list(words))]))
    }))
}

fn write_entries(options: &mut Options, key: &str, wanted: &Value) -> api::Result<()> {
    let line = |entry: &Value| {
        let names = Vec::from_iter(entry["hostnames"].strings());
        format!("{} {}\n", entry["address"], names.join(" "))
    };
    if entries(options, key) != *wanted {
        options.set(key, String::from_iter(wanted.items().iter().map(line)));
    }
    Ok(())
}

fn column(options: &Options, key: &str, name: &str) -> Value {
    Value::list(entries(options, key).items().iter().map(|it| &it[name]))
}

fn attributes() -> Vec<Attr> {
    let fields = vec![
        Attr::string("address", "An IP address.")
            .required()
            .validate(ip_address),
        Attr::strings("hostnames", "Its names.")
            .required()
            .matching("[A-Za-z0-9.-]+", "made of letters, digits, `.` and `-`"),
    ];
    let view = |attribute: Attr, read: Reader| {
        let attribute = attribute.read_only().volatile().key("data");
        attribute.custom(read, write_entries)
    };
    settings::attributes(vec![
        Attr::blocks("entry", "A line of the file.", fields.clone())
            .count(1, 0)
            .key("data")
            .custom(entries, write_entries)
            .extend(NotInSource),
        view(
            Attr::records("entries", Nesting::List, "The lines of the file.", fields),
            entries,
        ),
        view(
            Attr::strings("addresses", "The address of each line."),
            |options, key| column(options, key, "address"),
        ),
        view(
            Attr::typed(
                "hostnames",
                Type::String.list().list(),
                "The names of each line.",
            ),
            |options, key| column(options, key, "hostnames"),
        ),
        Attr::string("digest", "A hash of the file.")
            .read_only()
            .volatile()
            .key("digest"),
    ])
}

/// Only a doubt, since DNS may have the name.
fn warn_of_nameless_node(hosts: &Value, diagnostics: &mut Diagnostics) {
    let Some(node) = hosts["node_name"]
        .filled()
        .filter(|_| hosts["entry"].is_known())
    else {
        return;
    };
    let names_it = |entry: &Value| {
        (entry["address"].text().parse::<IpAddr>()).is_ok_and(|it| !it.is_loopback())
            && (entry["hostnames"].strings()).any(|name| name.eq_ignore_ascii_case(node))
    };
    if !hosts["entry"].items().iter().any(names_it) {
        let detail = format!(
            "Proxmox's cluster file system starts only if the node's own name gives an address other than a loopback one. \
             Unless DNS does that, add an `entry` with the node's address and the name {node}."
        );
        diagnostics.warn(
            "entry",
            format!("Node {node} may not start its guests after a reboot"),
            detail,
        );
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn comments_and_spacing_do_not_count(names in vec("[a-z.-]{1,6}", 0..3), gap in "[ \t]{1,3}", comment in "[ -~]{0,8}") {
            let text = format!("#{comment}\r\n\n{gap}::1{gap}{} #{comment}\r\n", names.join(&gap));
            let mut options = Options::from_iter([("data", text.as_str())]);
            let wanted = Value::list([Value::object([("address", "::1".into()), ("hostnames", Value::list(&names))])]);
            prop_assert_eq!(&entries(&options, "data"), &wanted);
            write_entries(&mut options, "data", &wanted).unwrap();
            prop_assert_eq!(options.get("data"), Some(text.as_str()));
        }
    }
}
