//! The client against a scripted server: the answers of later Consul versions, as their source gives them,
//! and faults that a real agent does not produce on demand.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::acl::{Policy, Token};
use super::message::Request;
use super::{Change, Client, Error, Scope, Settings};

const ID: &str = "11111111-2222-3333-4444-555555555555";
const HANG_UP: &str = "hang up";
const SILENCE: &str = "silence";
const FILTERED: &str = "404 Not Found\r\nX-Consul-Results-Filtered-By-ACLs: true";

type Seen = Arc<Mutex<Vec<String>>>;

/// Gives each request the next (status line and headers, body), and records it.
async fn scripted(script: &[(&'static str, &'static str)], settings: Settings) -> (Client, Seen) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = Some(listener.local_addr().unwrap().to_string());
    let seen = Seen::default();
    let (script, log) = (script.to_vec(), seen.clone());
    tokio::spawn(async move {
        for (head, body) in script {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut request = String::new();
            while stream.read_line(&mut request).await.unwrap() > 2 {}
            let length = request
                .lines()
                .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            (&mut stream)
                .take(length.unwrap_or(0))
                .read_to_string(&mut request)
                .await
                .unwrap();
            log.lock().unwrap().push(request);
            match head {
                HANG_UP => {}
                SILENCE => std::future::pending().await,
                _ => {
                    let reply = format!(
                        "HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                        body.len()
                    );
                    stream.write_all(reply.as_bytes()).await.unwrap();
                }
            }
        }
    });
    (
        Client::new(&Settings {
            address,
            ..settings
        })
        .unwrap(),
        seen,
    )
}

async fn answering(script: &[(&'static str, &'static str)]) -> (Client, Seen) {
    scripted(script, Settings::default()).await
}

fn set(key: &str) -> Change {
    Change::Set {
        key: key.into(),
        value: "v".into(),
        flags: 0,
    }
}

#[tokio::test]
async fn a_missing_acl_object_is_told_from_a_bad_token_in_every_version() {
    let not_found = ("403 Forbidden", "ACL not found");
    for missing in [
        not_found,
        (
            "404 Not Found",
            "Requested token does not exist: ACL not found",
        ),
        ("404 Not Found", ""),
    ] {
        let (client, _) = answering(&[missing, ("200 OK", "[]")]).await;
        assert!(client.read_acl::<Token>(ID).await.unwrap().is_none());
    }
    for bad_token in [
        not_found,
        ("403 Forbidden", "token does not exist: ACL not found"),
    ] {
        let (client, _) = answering(&[bad_token, bad_token]).await;
        assert!(matches!(
            client.read_acl::<Token>(ID).await,
            Err(Error::UnknownToken)
        ));
    }
    let (client, _) = answering(&[("404 Not Found", "no such page"); 2]).await;
    assert!(matches!(
        client.read_acl::<Token>(ID).await,
        Err(Error::Refused { status: 404, .. })
    ));
}

#[tokio::test]
async fn a_delete_that_finds_nothing_succeeds_only_for_a_good_token() {
    let nothing = ("404 Not Found", "Cannot find policy to delete");
    let (client, _) = answering(&[
        nothing,
        ("200 OK", "[]"),
        nothing,
        ("403 Forbidden", "ACL not found"),
    ])
    .await;
    client.delete_acl::<Policy>(ID).await.unwrap();
    assert!(matches!(
        client.delete_acl::<Policy>(ID).await,
        Err(Error::UnknownToken)
    ));
}

#[tokio::test]
async fn denials_in_later_wording_are_errors() {
    let denial = r#"{"Results":null,"Errors":[{"OpIndex":1,"What":"Permission denied: token with AccessorID 'x' lacks permission 'key:read' on \"b\""}]}"#;
    let (client, _) = answering(&[(FILTERED, ""), ("409 Conflict", denial)]).await;
    assert!(matches!(
        client.list_keys("app/").await,
        Err(Error::NoToken { .. })
    ));
    let error = client.read_keys(["a", "b"]).await.err().unwrap();
    assert!(
        error.to_string().contains(r#"key "b" { policy = "read" }"#),
        "{error}"
    );
}

#[tokio::test]
async fn a_read_is_repeated_and_a_write_only_if_it_cannot_have_happened() {
    let (client, _) = answering(&[
        (HANG_UP, ""),
        ("503 Service Unavailable", ""),
        ("200 OK", r#"["dc1"]"#),
    ])
    .await;
    assert_eq!(client.datacenters().await.unwrap(), ["dc1"]);

    let script = [
        ("500 Internal Server Error", "No cluster leader"),
        ("429 Too Many Requests", ""),
        (HANG_UP, ""),
        ("200 OK", "true"),
    ];
    let (client, seen) = answering(&script).await;
    assert!(client.write_keys(&[set("a")]).await.unwrap_err().partial);
    assert_eq!(seen.lock().unwrap().len(), 3);
}

#[tokio::test]
async fn a_failed_write_is_certain_only_if_consul_refused_it_or_it_never_began() {
    const OWN: &str = "500 Internal Server Error\r\nvary: Accept-Encoding\r\ncontent-type: text/plain; charset=utf-8";
    for (reply, uncertain) in [
        (
            (OWN, "Failed to parse ACL rules: expected RBRACE got: EOF"),
            false,
        ),
        (
            (
                OWN,
                "rpc error making call: leadership lost while committing log",
            ),
            true,
        ),
        ((OWN, "rpc error making call: EOF"), true),
        (
            (
                "500 Internal Server Error\r\ncontent-type: text/plain; charset=utf-8",
                "oops",
            ),
            true,
        ),
        (
            (
                "500 Internal Server Error\r\nvary: Accept-Encoding\r\ncontent-type: text/html",
                "<p>",
            ),
            true,
        ),
        (("503 Service Unavailable", ""), true),
        (("524 ", "error code: 524"), true),
    ] {
        let (client, _) = answering(&[reply]).await;
        let failure = client.write_keys(&[set("a")]).await.unwrap_err();
        assert_eq!(failure.partial, uncertain, "{reply:?}");
    }
    let (client, _) = answering(&[("200 OK", "<html>"); 2]).await;
    assert!(
        !client
            .write_keys(&vec![set("a"); 65])
            .await
            .unwrap_err()
            .partial
    );
}

#[tokio::test]
async fn a_transaction_past_a_lowered_limit_is_split() {
    let (client, seen) = answering(&[
        ("413 Payload Too Large", ""),
        ("200 OK", "true"),
        ("200 OK", "true"),
    ])
    .await;
    client.write_keys(&[set("a b"), set("%?#é")]).await.unwrap();
    let seen = seen.lock().unwrap();
    assert!(
        seen[1].starts_with("PUT /v1/kv/a%20b?")
            && seen[2].starts_with("PUT /v1/kv/%25%3F%23%C3%A9?")
    );
}

#[tokio::test]
async fn an_oversized_or_foreign_reply_is_refused_unquoted_and_a_redirect_is_not_followed() {
    let moved = ("301 Moved Permanently\r\nlocation: /elsewhere", "");
    let (client, seen) = answering(&[
        ("200 OK", "0123456789"),
        ("200 OK", r#""secret""#),
        moved,
        ("200 OK", "[]"),
    ])
    .await;
    assert!(matches!(
        client.send(Request::get("kv/a").reply_limit(9)).await,
        Err(Error::ReplyTooLarge { .. })
    ));
    assert!(
        !client
            .datacenters()
            .await
            .unwrap_err()
            .to_string()
            .contains("secret")
    );
    assert!(matches!(
        client.datacenters().await,
        Err(Error::Refused { status: 301, .. })
    ));
    assert_eq!(seen.lock().unwrap().len(), 3);
}

#[tokio::test]
async fn cancelling_abandons_a_read_and_starts_no_write() {
    let (client, seen) = answering(&[(SILENCE, "")]).await;
    let cancel = CancellationToken::new();
    let client = client.until(cancel.clone());
    let interrupt = async {
        while seen.lock().unwrap().is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        cancel.cancel();
    };
    assert!(matches!(
        tokio::join!(client.datacenters(), interrupt).0,
        Err(Error::Cancelled)
    ));
    assert!(!client.write_keys(&[set("a")]).await.unwrap_err().partial);
}

#[tokio::test]
async fn credentials_headers_and_tenancy_reach_the_server() {
    let settings = Settings {
        token: Some(" secret\r\n".into()),
        http_auth: Some("user:pass:word".into()),
        datacenter: Some("dc 2".into()),
        headers: vec![("X-Team".into(), "a".into()), ("x-team".into(), "b".into())],
        ..Settings::default()
    };
    let (client, seen) = scripted(
        &[
            ("200 OK", "{}"),
            ("200 OK", r#"{"Results":[],"Errors":null}"#),
        ],
        settings,
    )
    .await;
    let scope = Scope {
        namespace: Some("team".into()),
        partition: Some("east".into()),
        ..Scope::default()
    };
    client
        .within(scope)
        .await
        .unwrap()
        .write_keys(&[set("a"), set("b")])
        .await
        .unwrap();
    let request = seen.lock().unwrap()[1].clone();
    for expected in [
        "PUT /v1/txn?dc=dc+2&ns=team&partition=east ",
        "x-consul-token: secret\r\n",
        "authorization: Basic dXNlcjpwYXNzOndvcmQ=\r\n",
        "x-team: a, b\r\n",
        r#""Namespace":"team""#,
        r#""Partition":"east""#,
    ] {
        assert!(request.contains(expected), "{expected} in {request}");
    }
}

#[tokio::test]
async fn a_login_trades_the_bearer_token_for_a_secret() {
    let (client, seen) =
        answering(&[("200 OK", r#"{"AccessorID":"a","SecretID":"issued"}"#)]).await;
    assert_eq!(
        client
            .login("ci", "jwt\n", &[("run".into(), "7".into())].into())
            .await
            .unwrap(),
        "issued"
    );
    let request = seen.lock().unwrap()[0].clone();
    assert!(request.starts_with("POST /v1/acl/login "));
    assert!(request.ends_with(r#"{"AuthMethod":"ci","BearerToken":"jwt","Meta":{"run":"7"}}"#));
}
