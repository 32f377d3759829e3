use crate::{
    client::{Client, Reply},
    start,
};
use reqwest::multipart::{Form, Part};
use serde_json::json;
use sha2::{Digest, Sha256};
use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

/// `printf hello | gzip -n`
const GZIPPED_HELLO: &str = "1f8b0800000000000003cb48cdc9c9070086a6103605000000";

fn upload(client: &Client, fields: &[(&'static str, &str)], name: &str, data: &[u8]) -> Reply {
    let form = fields.iter().fold(Form::new(), |form, (key, value)| {
        form.text(*key, value.to_string())
    });
    let form = form.part(
        "filename",
        Part::bytes(data.to_vec()).file_name(name.to_owned()),
    );
    client
        .send(
            client
                .request("POST /nodes/pve2/storage/local/upload")
                .multipart(form),
        )
        .unwrap()
}

#[test]
fn an_upload_is_renamed_checked_and_kept_to_its_node() {
    let sandbox = start();
    let client = Client::admin(&sandbox);
    let data: Vec<u8> = (0..200_000_u32).map(|index| (index % 251) as u8).collect();
    let sum = hex::encode(Sha256::digest(&data));
    let fields = [
        ("content", "iso"),
        ("checksum-algorithm", "sha256"),
        ("checksum", &sum),
    ];

    let upid = upload(&client, &fields, "my disk.iso", &data).body["data"].take();
    assert!(
        upid.as_str().unwrap().starts_with("UPID:pve1:"),
        "the task runs where the request arrived"
    );
    assert_eq!(client.exit_status(&upid), "OK");
    let damaged = upload(&client, &fields, "my disk.iso", b"other");
    assert!(
        client
            .exit_status(&damaged.body["data"])
            .starts_with("checksum mismatch")
    );
    assert_eq!(
        std::fs::read(
            sandbox
                .storage_path("local")
                .join("template/iso/my_disk.iso")
        )
        .unwrap(),
        data
    );
    assert_eq!(
        client.column("GET /nodes/pve2/storage/local/content", "volid"),
        json!(["local:iso/my_disk.iso"])
    );
    assert_eq!(
        client.data("GET /nodes/pve1/storage/local/content"),
        json!([])
    );

    assert_eq!(
        upload(&client, &[("content", "snippets")], "a.yaml", b"a").status,
        400
    );
    assert_eq!(
        upload(&client, &[("content", "iso")], "a.qcow2", b"a").body["errors"]["filename"],
        "wrong file extension"
    );
    assert_eq!(
        upload(&client, &[fields[2], fields[1], fields[0]], "a.iso", b"a").reason,
        "upload failed"
    );
    for (image, accepted) in [
        (b"text".to_vec(), false),
        (pve_sandbox::qcow2_image(1 << 30), true),
    ] {
        let reply = upload(&client, &[("content", "import")], "a.qcow2", &image);
        assert_eq!(client.exit_status(&reply.body["data"]) == "OK", accepted);
    }
}

#[test]
fn snippets_are_silently_hidden_without_the_privilege_or_the_content_type() {
    const LIST: &str = "GET /nodes/pve1/storage/local/content";
    let sandbox = start();
    std::fs::write(sandbox.storage_path("local").join("snippets/a.yaml"), "a").unwrap();
    let admin = Client::admin(&sandbox);
    assert_eq!(
        admin.column(LIST, "volid"),
        json!(["local:snippets/a.yaml"])
    );
    let user = Client::new(
        &sandbox,
        &sandbox
            .account_without("user", &["Datastore.Allocate"])
            .token,
    );
    assert_eq!(user.data(LIST), json!([]));
    admin.data("PUT /storage/local content=iso");
    assert_eq!(admin.data(LIST), json!([]));
}

/// Answers every request with `body`, and returns its URL.
fn serve(body: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hello.img.gz", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            let head = format!(
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            stream
                .write_all(&[head.as_bytes(), &body].concat())
                .unwrap();
        }
    });
    url
}

#[test]
fn a_download_is_checked_before_decompression_and_never_overwrites() {
    let sandbox = start();
    let client = Client::admin(&sandbox);
    let gzipped = hex::decode(GZIPPED_HELLO).unwrap();
    let sum = hex::encode(Sha256::digest(&gzipped));
    let url = serve(gzipped);
    assert_eq!(
        client.data(&format!("GET /nodes/pve1/query-url-metadata?url={url}")),
        json!({"filename": "hello.img.gz", "size": 25})
    );
    let download = |more: &str| {
        let line = format!(
            "POST /nodes/pve1/storage/local/download-url content=iso&filename=hello.img&url={url}{more}"
        );
        client.exit_status(&client.data(&line))
    };
    assert!(download("&checksum-algorithm=md5&checksum=00").starts_with("checksum mismatch"));
    assert_eq!(
        download(&format!(
            "&compression=gz&checksum-algorithm=sha256&checksum={sum}"
        )),
        "OK"
    );
    assert_eq!(
        std::fs::read(sandbox.storage_path("local").join("template/iso/hello.img")).unwrap(),
        b"hello"
    );
    assert!(download("").starts_with("refusing to override existing file"));
}
