//! `examples/consul-teams`.

use acceptance_tests::{Consul, Scenario};

use crate::{example, tree};

const STATE_KEY: &str = "teams/web/state/main";

#[test]
fn one_team_moves_its_state_into_consul_and_the_other_may_only_read_it() {
    let consul = Consul::start();
    let admin = Scenario::new().with_consul(&consul);
    admin.config(example("consul-teams/admin/main.tf")).apply();
    let folders = [
        "teams/db/",
        "teams/db/state/",
        "teams/web/",
        "teams/web/state/",
    ];
    assert_eq!(Vec::from_iter(tree(&consul, "").into_keys()), folders);
    let [web_token, db_token] = ["web", "db"].map(|team| {
        let path = format!(
            "acl/token/{}",
            admin.output("accessor_ids")[team].as_str().unwrap()
        );
        consul.get(&path)["SecretID"].as_str().unwrap().to_owned()
    });

    // Changing the backend takes `init`, which needs the provider installed.
    let web = Scenario::new().without_overrides().with_consul(&consul);
    web.env("CONSUL_HTTP_TOKEN", &web_token)
        .tool(&["install"])
        .succeeds();
    web.config(example("consul-teams/web/main.tf")).init();
    web.apply_only();
    web.write("backend.tf", example("consul-teams/web/backend.tf"));
    web.run(&["init", "-no-color", "-migrate-state", "-force-copy"])
        .succeeds();
    web.assert_settled();
    let stored = consul.key(STATE_KEY).unwrap();
    assert!(stored.contains("teams/web/url"));

    let db = Scenario::new().with_consul(&consul);
    db.env("CONSUL_HTTP_TOKEN", &db_token)
        .write("main.tf", example("consul-teams/db/main.tf"));
    db.apply_only();
    assert_eq!(db.output("allowed_origin"), "https://www.example.com");

    web.env("CONSUL_HTTP_TOKEN", &db_token);
    web.write(
        "forged.tfstate",
        stored.replace("www.example.com", "forged.example.com"),
    );
    let push = web
        .run(&["state", "push", "-force", "-lock=false", "forged.tfstate"])
        .fails();
    assert!(push.stderr.contains("Permission denied"), "{push}");
    assert_eq!(consul.key(STATE_KEY).unwrap(), stored);

    web.env("CONSUL_HTTP_TOKEN", &web_token).destroy();
    admin.destroy();
    assert!(
        tree(&consul, "")
            .keys()
            .all(|key| key.starts_with(STATE_KEY))
    );
    assert_eq!(
        crate::each(&consul.get("acl/policies"), "Name"),
        ["global-management"]
    );
}
