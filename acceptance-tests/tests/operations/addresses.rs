//! `ipv4_address` and `ipv6_address`

use crate::*;

#[test]
fn a_static_address_is_known_at_each_plan_and_a_leased_one_is_kept_over_a_stop() {
    let addresses = "initialization {\ndns { domain = \"a.example\" }\nip_config {\nipv4 { address = \"dhcp\" }\nipv6 { address = \"2001:DB8::7/64\" }\n}\n}\nstarted = true\n";
    let vm = vm(&format!(
        "{addresses}agent {{ enabled = true }}\nnetwork_device {{}}"
    ));
    let container = container(&format!(
        "{addresses}network_interface {{ name = \"eth0\" }}"
    ));
    for (config, address) in [(vm, VM), (container, CONTAINER)] {
        let (_pve, tf) = start();
        let planned = || {
            tf.plan();
            let change = tf.planned_change(address);
            ["ipv4_address", "ipv6_address"].map(|it| change["after"][it].clone())
        };
        tf.config(config);
        assert_eq!(planned(), [Value::Null, json!("2001:db8::7")]);
        tf.apply();
        let leased = tf.resource(address)["ipv4_address"].clone();
        assert!(leased.is_string());

        tf.edit("a.example", "b.example");
        assert_eq!(planned(), [Value::Null, json!("2001:db8::7")]);
        tf.edit("started = true", "started = false");
        assert_eq!(planned()[0], leased);
        tf.apply();
        tf.refresh();
        assert_eq!(tf.resource(address)["ipv4_address"], leased);
        tf.edit("dhcp", "192.0.2.9/24");
        assert_eq!(planned()[0], "192.0.2.9");
    }
}

#[test]
fn a_snippet_that_is_not_known_yet_may_take_the_place_of_a_static_address() {
    let (pve, tf) = start();
    std::fs::write(
        pve.storage_path("local").join("snippets/net.yaml"),
        "version: 2",
    )
    .unwrap();
    let snippet = "resource \"terraform_data\" \"it\" { input = \"local:snippets/net.yaml\" }\n";
    let body = "initialization {\nnetwork_data_file_id = terraform_data.it.output\nip_config {\nipv4 { address = \"192.0.2.9/24\" }\n}\n}";
    tf.config(vm(body) + snippet).apply();
    assert!(tf.resource(VM)["ipv4_address"].is_null());
}
