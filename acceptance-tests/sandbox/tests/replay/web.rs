//! The web server that the recorded node downloaded from.

use std::{
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    process::{Command, Stdio},
    sync::LazyLock,
    thread,
};

/// Serves 4096 bytes of `x` under any name but `missing.*`, compressed if the name ends in `.gz`.
pub static ADDRESS: LazyLock<SocketAddr> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().flatten().for_each(serve));
    address
});

fn serve(mut stream: TcpStream) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let mut words = head.iter().take(1).flat_map(|line| line.split(' '));
    let (method, path) = (words.next(), words.next().unwrap_or_default());
    let content = vec![b'x'; 4096];
    let (status, body) = match path {
        _ if path.starts_with("/missing.") => ("404 Not Found", Vec::new()),
        _ if path.ends_with(".gz") => ("200 OK", gzip(&content)),
        _ => ("200 OK", content),
    };
    let mut reply = format!(
        "HTTP/1.1 {status}\r\nContent-Type: application/octet-stream\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n",
        body.len()
    )
    .into_bytes();
    if method != Some("HEAD") {
        reply.extend(body);
    }
    // A client that has hung up reports that itself.
    let _ = stream.write_all(&reply);
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut gzip = Command::new("gzip")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    gzip.stdin.take().unwrap().write_all(content).unwrap();
    gzip.wait_with_output().unwrap().stdout
}
