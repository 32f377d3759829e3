use acceptance_tests::Action;

use crate::*;

fn members(pve: &Sandbox, pool: &str) -> usize {
    pve.api("GET", "/pools", json!({"poolid": pool})).unwrap()[0]["members"]
        .as_array()
        .unwrap()
        .len()
}

#[test]
fn a_vm_changes_pool_in_place_and_a_move_by_hand_shows() {
    let (pve, tf) = start();
    for pool in ["blue", "green"] {
        pve.api("POST", "/pools", json!({"poolid": pool})).unwrap();
    }
    tf.config(vm("web", "vm_id = 117\npool_id = \"blue\""));
    tf.apply_only();
    tf.edit("blue", "green");
    tf.apply_only().does(&[(&address("web"), Action::Update)]);
    assert_eq!((members(&pve, "blue"), members(&pve, "green")), (0, 1));
    pve.api(
        "PUT",
        "/pools",
        json!({"poolid": "blue", "vms": "117", "allow-move": 1}),
    )
    .unwrap();
    tf.apply().does(&[(&address("web"), Action::Update)]);
    assert_eq!(
        (
            members(&pve, "blue"),
            members(&pve, "green"),
            pve.boots(117)
        ),
        (0, 1, 1)
    );

    tf.edit("green", "");
    tf.apply_only();
    assert_eq!(members(&pve, "green"), 0);
    pve.api("PUT", "/pools", json!({"poolid": "blue", "vms": "117"}))
        .unwrap();
    tf.assert_settled();
    tf.destroy();
}

#[test]
fn a_hidden_pool_is_never_taken_for_no_pool() {
    let (pve, tf) = start();
    pve.api("POST", "/pools", json!({"poolid": "prod"}))
        .unwrap();
    tf.env(
        "PROXMOX_VE_API_TOKEN",
        pve.account_without("deploy", &["Pool.Audit"]).token,
    );
    tf.config(vm("web", "vm_id = 116\npool_id = \"prod\""));
    tf.apply_only();
    tf.assert_settled()
        .warnings
        .saying("Pool.Audit")
        .says("pveum role modify")
        .says("-privs \"Pool.Audit\" -append");
    assert_eq!(tf.resource(&address("web"))["pool_id"], "prod");

    // An import cannot see the pool, so the VM is added to the pool that it is already in.
    tf.forget_all();
    tf.import(&address("web"), "pve1/116");
    tf.apply().does(&[(&address("web"), Action::Update)]);
    assert_eq!(members(&pve, "prod"), 1);
    tf.destroy();
}

#[test]
fn rights_on_a_pool_alone_make_a_tagged_vm_and_a_clone_needs_its_templates_storage() {
    let (pve, tf) = start();
    make_template(&pve, "shared");
    pve.api("POST", "/pools", json!({"poolid": "team"}))
        .unwrap();
    let account = pve.account("team", &["Sys.Audit"]);
    for path in ["/pool/team", "/vms/9000", "/sdn"] {
        pve.api(
            "PUT",
            "/access/acl",
            json!({"path": path, "users": "team@pve", "roles": "Administrator"}),
        )
        .unwrap();
    }
    tf.env("PROXMOX_VE_API_TOKEN", account.token);
    tf.config(vm(
        "web",
        "vm_id = 100\npool_id = \"team\"\ntags = [\"b\", \"a\"]",
    ))
    .apply();
    assert_eq!(option(&pve, 100, "tags"), "a;b");

    tf.config(
        tf.read("main.tf")
            + &vm(
                "copy",
                "vm_id = 101\npool_id = \"team\"\nclone { vm_id = 9000 }",
            ),
    );
    tf.plan_fails()
        .only()
        .says("Datastore.AllocateSpace on /storage/shared");
    tf.destroy();
}
