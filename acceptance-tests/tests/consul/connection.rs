//! The provider block.

use acceptance_tests::{ClosedPort, Consul, Scenario};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

/// A provider block called `alias`, and a read through it.
fn reader(alias: &str, arguments: &[&str]) -> String {
    let arguments = arguments.join("\n  ");
    format!(
        "provider \"consul\" {{\n  alias = \"{alias}\"\n  {arguments}\n}}\n\
         data \"consul_key_prefix\" \"{alias}\" {{\n  provider = consul.{alias}\n  path_prefix = \"app/\"\n}}\n"
    )
}

#[test]
fn mutual_tls_and_a_unix_socket_work_by_argument_and_by_variable() {
    let tf = Scenario::new();
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(DnType::CommonName, "Test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    tf.write("authorities/ca.pem", authority.pem());
    for (holder, name) in [
        ("server", "server.dc1.consul"),
        ("client", "client.dc1.consul"),
    ] {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.to_owned()])
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap();
        tf.write(&format!("{holder}.pem"), certificate.pem());
        tf.write(&format!("{holder}.key"), key.serialize_pem());
    }
    let file = |name: &str| tf.dir().join(name).to_str().unwrap().to_owned();
    let consul = Consul::start_with_https(&json!({
        "ca_file": file("authorities/ca.pem"), "cert_file": file("server.pem"), "key_file": file("server.key"),
        "verify_incoming_https": true,
        "addresses": { "http": format!("127.0.0.1 unix://{}", file("consul.sock")) },
    }));
    consul.set_key("app/greeting", "hello");
    tf.write("token", format!("\u{feff}{}\r\n", consul.token()));
    tf.env(
        "CONSUL_HTTP_ADDR",
        format!("https://{}", consul.https_address()),
    );
    tf.env("CONSUL_HTTP_TOKEN_FILE", file("token"))
        .env("CONSUL_TLS_SERVER_NAME", "server.dc1.consul");

    let identity = "cert_file = \"client.pem\"\n  key_file = \"client.key\"";
    let errors = tf
        .config(
            reader("untrusted", &[identity]) + &reader("anonymous", &["ca_path = \"authorities\""]),
        )
        .plan_fails();
    errors
        .about("data.consul_key_prefix.untrusted")
        .says("not trusted")
        .says("`ca_file`");
    errors
        .about("data.consul_key_prefix.anonymous")
        .says("`cert_file`");

    tf.env("CONSUL_CLIENT_CERT", file("client.pem"))
        .env("CONSUL_CLIENT_KEY", file("client.key"));
    let socket = format!("address = \"unix://{}\"", file("consul.sock"));
    let readers: [(&str, &[&str]); 4] = [
        ("files", &["ca_file = \"authorities/ca.pem\""]),
        (
            "inline",
            &[
                "ca_pem = file(\"authorities/ca.pem\")",
                "cert_pem = file(\"client.pem\")",
                "key_pem = file(\"client.key\")",
            ],
        ),
        ("insecure", &["insecure_https = true"]),
        ("socket", &[&socket]),
    ];
    tf.config(
        readers
            .map(|(alias, arguments)| reader(alias, arguments))
            .concat(),
    )
    .apply_only();
    for (alias, _) in readers {
        assert_eq!(
            tf.resource(&format!("data.consul_key_prefix.{alias}"))["subkeys"]["greeting"],
            "hello"
        );
    }
}

#[test]
fn a_self_signed_certificate_is_its_own_authority_however_the_files_were_saved() {
    let tf = Scenario::new();
    let [server, client] = ["server", "client"].map(|holder| {
        let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, holder);
        let key = KeyPair::generate().unwrap();
        (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
    });
    let consul = Consul::start_with_https(&json!({
        "cert_file": tf.write("server.pem", &server.0), "key_file": tf.write("server.key", &server.1),
        "ca_file": tf.write("clients.pem", &client.0), "verify_incoming_https": true,
    }));
    consul.set_key("app/greeting", "hello");
    let from_windows = |pem: &str| {
        let marked = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
        [marked.as_bytes(), b"# B\xfcro\r\n"].concat()
    };
    tf.write(
        "authorities/joined.pem",
        [from_windows(&client.0), from_windows(&server.0)].concat(),
    );
    tf.write("client.pem", from_windows(&client.0));
    tf.write("client.key", from_windows(&client.1));
    tf.env(
        "CONSUL_HTTP_ADDR",
        format!("https://{}", consul.https_address()),
    )
    .env("CONSUL_HTTP_TOKEN", consul.token())
    .env("CONSUL_CLIENT_CERT", "client.pem")
    .env("CONSUL_CLIENT_KEY", "client.key");
    let joined = "ca_file = \"authorities/joined.pem\"";
    tf.config(reader("file", &[joined]) + &reader("folder", &["ca_path = \"authorities\""]))
        .apply_only();
    for alias in ["file", "folder"] {
        assert_eq!(
            tf.resource(&format!("data.consul_key_prefix.{alias}"))["subkeys"]["greeting"],
            "hello"
        );
    }

    // The agent answers no question of Proxmox's, but it does prove its certificate.
    let proxmox = format!(
        "provider \"proxmox\" {{\nendpoint = \"https://{}\"\napi_token = \"a@pve!b=c\"\nmin_tls = \"1.2\"\n\
         ca_certificate = \"authorities/joined.pem\"\n}}\ndata \"proxmox_version\" \"a\" {{}}\n",
        consul.https_address()
    );
    tf.env("CONSUL_TLS_SERVER_NAME", "other.test");
    let errors = tf.config(reader("file", &[joined]) + &proxmox).plan_fails();
    errors
        .about("data.consul_key_prefix.file")
        .says("not valid for name");
    errors
        .saying("Cannot reach Proxmox")
        .says("alert: BadCertificate");
}

#[test]
fn bad_arguments_are_reported_by_name_and_secrets_are_not_shown() {
    let (tf, closed) = (Scenario::new(), ClosedPort::new());
    let https = format!("address = \"https://{}\"", closed.address());
    let config = [
        reader("address", &["address = \"127.0.0.1:port\""]),
        reader("token", &["token = base64decode(\"aHVzaApodXNo\")"]),
        reader("ca", &[&https, "ca_file = \"absent.pem\""]),
        reader("plain", &["insecure_https = true"]),
        reader("namespace", &["namespace = \"team\""]),
        reader("login", &["auth_jwt { auth_method = \"ci\" }"]),
        reader("down", &[&https]),
    ];
    let run = tf.config(config.concat()).run(&["plan", "-json"]).fails();
    let errors = run.hides("hush").errors();
    assert_eq!(errors.len(), config.len(), "{errors}");
    errors.saying("Invalid address").at("address");
    errors.saying("Invalid token").at("token");
    errors.saying("names no file").at("ca_file");
    errors.saying("needs HTTPS").at("insecure_https");
    errors.saying("no effect").at("namespace");
    errors.saying("Set `bearer_token`");
    errors.saying("cannot reach Consul").says(&closed.address());

    let secret = "data \"consul_acl_token_secret_id\" \"a\" {\n accessor_id = uuid()\n pgp_key = \"keybase:x\"\n}";
    tf.config(secret)
        .validate_fails()
        .only()
        .says("pgp_key is not supported");
    tf.config(reader("aws", &["auth_login_aws { auth_method = \"iam\" }"]))
        .plan_fails()
        .saying("auth_login_aws is not supported");
}

#[test]
fn a_secret_given_in_place_of_a_path_or_in_an_address_is_not_repeated() {
    const KEY: &str = "-----BEGIN PRIVATE KEY-----\nhush\n-----END PRIVATE KEY-----";
    let closed = ClosedPort::new();
    let https = format!("https://{}", closed.address());
    let with_login = format!("me:hush@{}", closed.address());
    let scenario = || {
        let tf = Scenario::new().with_proxmox(&https, "a@pve!b=c");
        tf.env("CONSUL_HTTP_ADDR", &https);
        tf
    };
    let refused = |tf: &Scenario, command: &[&str], setting: &str| {
        let run = tf.tool(command).fails();
        run.hides("hush");
        assert!(
            run.stdout.contains(setting) || run.stderr.contains(setting),
            "{run}"
        );
    };
    let (enc, doctor): (&[&str], &[&str]) = (&["enc", "web1"], &["doctor"]);
    for (command, variable, value, setting) in [
        (
            enc,
            "CONSUL_HTTP_TOKEN_FILE",
            "hush",
            "CONSUL_HTTP_TOKEN_FILE",
        ),
        (enc, "CONSUL_CLIENT_KEY", "hush", "key_file"),
        (enc, "CONSUL_CLIENT_CERT", KEY, "cert_file"),
        (enc, "CONSUL_CACERT", KEY, "ca_file"),
        (enc, "CONSUL_CAPATH", KEY, "ca_path"),
        (enc, "CONSUL_HTTP_SSL", "hush", "CONSUL_HTTP_SSL"),
        (enc, "CONSUL_HTTP_ADDR", &with_login, "address"),
        (doctor, "PROXMOX_VE_SSH_AUTH_SOCK", KEY, "agent_socket"),
        (doctor, "PROXMOX_VE_CA_CERTIFICATE", KEY, "ca_certificate"),
        (
            doctor,
            "PROXMOX_VE_CA_CERTIFICATE",
            "hush",
            "ca_certificate",
        ),
        (
            doctor,
            "PROXMOX_VE_ENDPOINT",
            &format!("https://{with_login}"),
            "endpoint",
        ),
        (
            doctor,
            "PROXMOX_VE_SSH_SOCKS5_SERVER",
            &with_login,
            "socks5_server",
        ),
    ] {
        refused(scenario().env(variable, value), command, setting);
    }
    let tf = scenario();
    tf.env("PROXMOX_VE_PASSWORD", "x");
    refused(
        &tf,
        &["enc", "web1", "--token-file", "hush"],
        "--token-file",
    );
    refused(
        &tf,
        &["doctor", "--ssh-private-key-file", KEY],
        "--ssh-private-key-file",
    );
    refused(&tf, &["doctor", "--ca-certificate", KEY], "ca_certificate");
    refused(&tf, &["doctor", "--username", "a@pve!b=hush"], "api_token");

    tf.env("CONSUL_HTTP_TOKEN_FILE", "hush")
        .env("TF_LOG", "trace");
    let proxmox = r#"
provider "proxmox" {
  ssh {
    node {
      name    = "pve1"
      address = file("address")
    }
  }
}
data "proxmox_version" "a" {}"#;
    tf.write("address", "root:hush@127.0.0.1");
    let run = tf
        .config(reader("a", &[]) + proxmox)
        .run(&["plan", "-json"])
        .fails();
    let errors = run.hides("hush").errors();
    errors.saying("CONSUL_HTTP_TOKEN_FILE");
    errors.saying("holds a login");
}

#[test]
fn a_token_made_in_the_same_apply_configures_a_second_provider() {
    let consul = Consul::start();
    let tf = Scenario::new().with_consul(&consul);
    tf.config(
        r#"
resource "consul_acl_policy" "app" {
  name  = "app"
  rules = "key_prefix \"app/\" { policy = \"write\" }"
}
resource "consul_acl_token" "app" { policies = [consul_acl_policy.app.name] }
data "consul_acl_token_secret_id" "app" { accessor_id = consul_acl_token.app.id }
provider "consul" {
  alias      = "app"
  datacenter = "dc1"
  token      = data.consul_acl_token_secret_id.app.secret_id
}
resource "consul_key_prefix" "app" {
  provider    = consul.app
  path_prefix = "app/"
  subkeys     = { a = "1" }
}"#,
    );
    tf.apply();
    assert_eq!(consul.key("app/a").unwrap(), "1");
    tf.destroy();
    assert_eq!(consul.key("app/a"), None);
}

#[test]
fn without_a_token_the_refusal_says_to_set_one() {
    let consul = Consul::start();
    let tf = Scenario::new().with_consul(&consul);
    tf.unset_env("CONSUL_HTTP_TOKEN").config(
        r#"resource "consul_keys" "it" {
             key {
               path  = "a"
               value = "b"
             }
           }
           resource "consul_acl_policy" "it" {
             name  = "it"
             rules = ""
           }"#,
    );
    let errors = tf.apply_fails();
    assert_eq!(errors.len(), 2, "{errors}");
    for error in errors.iter() {
        error.says("no token is set").says("CONSUL_HTTP_TOKEN");
    }
    assert!(!errors.mention("one of its policies"));
}
