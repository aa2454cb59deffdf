//! The HTTP front.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::Arc;

use serde_json::{Value, json};
use tokio_rustls::rustls;

use crate::support::*;

pub fn request(line: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    let host = if headers.contains("Host:") { "" } else { "Host: localhost\r\n" };
    let length = if headers.contains("Content-Length:") {
        String::new()
    } else {
        format!("Content-Length: {}\r\n", body.len())
    };
    [
        format!("{line} HTTP/1.1\r\n{host}{length}{headers}Connection: close\r\n\r\n").as_bytes(),
        body,
    ]
    .concat()
}

pub fn send(address: &str, line: &str, headers: &str, body: &[u8]) -> (u16, String) {
    let mut answer = String::new();
    connect(address, &request(line, headers, body)).read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
}

pub fn first_line_over_tls(
    trusted: &rcgen::Certificate,
    address: &str,
    input: &[u8],
) -> std::io::Result<String> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(trusted.der().clone()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config =
        rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_root_certificates(roots).with_no_client_auth();
    let session = rustls::ClientConnection::new(config.into(), "localhost".try_into().unwrap());
    let mut stream = rustls::StreamOwned::new(session.unwrap(), connect(address, b""));
    stream.write_all(input)?;
    BufReader::new(stream).lines().next().unwrap()
}

#[test]
fn every_route_in_the_openapi_document_does_its_job() {
    let mut ring = Cluster::settled(2);
    let [_, address] = ring.start_with_fronts(2);
    let call = |line: &str, body: &[u8]| -> Value {
        let (status, answer) = send(&address, line, "", body);
        assert_eq!(status, 200, "{line}: {answer}");
        serde_json::from_str(&answer).unwrap()
    };
    assert_eq!(call("GET /v1/keys/a%2Fb", b""), json!({"key": "a/b", "values": []}));
    let mut events = BufReader::new(connect(&address, &request("GET /v1/watch/a%2Fb", "", b"")))
        .lines()
        .map(Result::unwrap);
    assert!(events.any(|line| line == r#"data: {"event":"ready","value":null}"#));
    let receipt = call("PUT /v1/keys/a%2Fb", b"x");
    assert_eq!((&receipt["changed"], &receipt["synced"]), (&json!(1), &receipt["copies"]));
    assert!(events.any(|line| line == r#"data: {"event":"added","value":"x"}"#));
    call("POST /v1/keys/a%2Fb?ttl=1h", b"\xff");
    call("POST /v1/remove/a%2Fb", b"x");
    assert_eq!(
        call("GET /v1/keys/a%2Fb?consistency=majority", b"")["values"],
        json!([{"base64": "/w=="}])
    );
    assert!(ring.export(0)[0].contains("expires_at"));

    call("PUT /v1/keys/%FF", &vec![0; 8 << 20]);
    let first = call("GET /v1/keys?limit=1", b"");
    let second = call(&format!("GET /v1/keys?cursor={}", first["next"]), b"");
    assert_eq!(
        [&first["keys"], &second["keys"], &second["next"]],
        [&json!(["a/b"]), &json!([{"base64": "/w=="}]), &Value::Null]
    );
    assert_eq!(call("DELETE /v1/keys/%FF", b"")["changed"], 1);

    assert_eq!(call("GET /v1/lookup/k", b""), ring.json(2, &["lookup", "k"]));
    assert_eq!(call("GET /v1/ring", b""), ring.json(2, &["ring"]));
    assert_eq!(call("GET /v1/status", b"")["address"], ring.address(2));
    let other = ring.json(0, &["status"])["id"].as_str().unwrap().to_owned();
    assert_eq!(call(&format!("GET /v1/nodes/{other}"), b"")["address"], ring.address(0));
    assert_eq!(call("GET /v1/survey", b"")["rights"], "full");
    assert!(call("GET /v1/hot", b"")["keys"].is_array());
    assert!(call("GET /v1/slow", b"")["requests"].is_array());
    // Those of atomic keys, and the watch of a prefix, have tests of their own.
    assert_eq!(call("GET /openapi.json", b"")["paths"].as_object().unwrap().len(), 18);

    let (_, metrics) = send(&address, "GET /metrics", "", b"");
    assert!(
        metrics.contains(
            r#"chordal_requests_total{front="http",operation="PUT /v1/keys/{key}",outcome="ok"} 2"#
        ),
        "{metrics}"
    );
    assert!(metrics.contains("chordal_peers 2") && !metrics.contains("a/b"));
    for (line, headers, body, status) in [
        ("GET /healthz", "", "", 200),
        ("GET /readyz", "", "", 200),
        ("PUT /v1/keys/k", "", &*"x".repeat((8 << 20) + 1), 413),
        ("PUT /v1/keys/k", "Content-Length: 99999999999\r\n", "", 413),
        ("POST /v1/remove/k?value=v", "", "", 400),
        ("PUT /v1/keys/k?ttl=soon", "", "", 400),
        ("PUT /v1/keys/k?tll=1s", "", "", 400),
        ("DELETE /v1/keys/k", "", "one value", 400),
        (&format!("GET /v1/keys/{}", "k".repeat(4097)), "", "", 400),
        ("GET /v1/keys/a/b", "", "", 404),
    ] {
        assert_eq!(send(&address, line, headers, body.as_bytes()).0, status, "{line}");
    }
}

#[test]
fn clients_that_never_read_share_one_bound() {
    let mut ring = Cluster::empty();
    let [redis, http] = ring.start_with_fronts(0);
    send(&http, "PUT /v1/keys/k", "", &vec![b'x'; 8 << 20]);
    for (address, request, refusal) in [
        (&http, request("GET /v1/keys/k", "", b""), "HTTP/1.1 503"),
        (&redis, b"GET k\r\n".into(), "-ERR the nod"),
    ] {
        let deaf = |_| {
            let (mut stream, mut start) = (connect(address, &request), [0; 12]);
            stream.read_exact(&mut start).unwrap();
            (stream, start)
        };
        let clients: Vec<_> = (0..60).map(deaf).collect();
        assert!(clients.iter().any(|(_, start)| start == refusal.as_bytes()), "{refusal}");
        assert_eq!(send(&http, "GET /v1/keys/small", "", b"").0, 200);
    }
}

#[test]
fn an_answer_that_could_never_fit_is_refused_for_good() {
    let mut ring = Cluster::empty();
    let [_, http] = ring.start_with_fronts(0);
    // In JSON each of these bytes takes six.
    (1..8).for_each(|byte| _ = send(&http, "POST /v1/keys/k", "", &vec![byte; 8 << 20]));
    let (status, body) = send(&http, "GET /v1/keys/k", "", b"");
    assert!(status == 400 && body.contains("?limit="), "{status}");
}

#[test]
fn a_page_on_another_site_can_neither_read_nor_write() {
    let mut ring = Cluster::empty();
    let [_, address] = ring.start_with_fronts(0);
    for headers in [
        "Origin: https://evil.example\r\n",
        "Origin: null\r\n",
        "Origin: http://localhost:9\r\n",
        "Host: evil.example\r\n",
        "Sec-Fetch-Site: cross-site\r\n",
    ] {
        assert_eq!(
            ["GET", "POST"].map(|method| send(
                &address,
                &format!("{method} /v1/keys/k"),
                headers,
                b""
            )
            .0),
            [403; 2],
            "{headers}"
        );
    }
    assert_eq!(ring.run(0, &["keys"]), "");
    assert_eq!(
        send(&address, "POST /v1/keys/k", "Host: [::1]:1\r\nOrigin: http://[::1]:1\r\n", b"").0,
        200
    );
}

#[test]
fn a_node_that_has_not_joined_is_healthy_and_not_ready() {
    let ring = Cluster::empty();
    let address = ring.address(2);
    let _node = Process(
        ring.node_command(0)
            .args(["--join", &ring.address(1), "--http", &address])
            .spawn()
            .unwrap(),
    );
    eventually("it listens", || std::net::TcpStream::connect(&address).ok());
    assert_eq!(
        ["GET /healthz", "GET /readyz", "GET /v1/keys/k"]
            .map(|line| send(&address, line, "", b"").0),
        [200, 503, 503]
    );
}

#[test]
fn both_fronts_serve_tls_and_http_asks_for_the_token() {
    let mut ring = Cluster::empty();
    let issued = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    for (flag, text) in [
        ("token-file", "sesame".into()),
        ("tls-cert", issued.cert.pem()),
        ("tls-key", issued.signing_key.serialize_pem()),
    ] {
        std::fs::write(ring.path(flag), text).unwrap();
        ring.node_flags.push(format!("--{flag}={}", ring.path(flag).display()));
    }
    let [redis, http] = ring.start_with_fronts(0);
    let first_line =
        |address: &str, input: &[u8]| first_line_over_tls(&issued.cert, address, input).unwrap();
    assert_eq!(first_line(&redis, b"AUTH sesame\r\n"), "+OK");
    for (line, token, status) in [
        ("GET /v1/keys/k", "sesame", "200"),
        ("PUT /v1/keys/k", "sesam", "401"),
        ("GET /metrics", "", "401"),
        ("GET /readyz", "", "200"),
        ("GET /", "", "200"),
    ] {
        assert!(
            first_line(&http, &request(line, &format!("Authorization: Bearer {token}\r\n"), b""))
                .contains(status),
            "{line}"
        );
    }
}

#[test]
fn a_write_with_a_condition_a_range_or_an_encoding_is_refused() {
    let mut ring = Cluster::empty();
    let [_, address] = ring.start_with_fronts(0);
    assert_eq!(send(&address, "PUT /v1/keys/k", "Content-Encoding: Identity\r\n", b"v").0, 200);
    for (headers, status) in [
        ("If-Match: \"x\"\r\n", 412),
        ("If-None-Match: *\r\n", 412),
        ("If-Unmodified-Since: Sat, 29 Oct 1994 19:43:31 GMT\r\n", 412),
        ("Content-Range: bytes 0-0/9\r\n", 400),
        ("Content-Encoding: gzip\r\n", 415),
        ("Content-Encoding: identity\r\nContent-Encoding: identity, br\r\n", 415),
    ] {
        for (line, body) in [
            ("PUT /v1/keys/k", "w"),
            ("POST /v1/keys/k", "w"),
            ("POST /v1/remove/k", "v"),
            ("DELETE /v1/keys/k", ""),
        ] {
            assert_eq!(
                send(&address, line, headers, body.as_bytes()).0,
                status,
                "{line} {headers}"
            );
        }
    }
    for (key, codings, status) in [("k", "gzip, chunked", "501"), ("other", "chunked", "200")] {
        let head = format!(
            "PUT /v1/keys/{key} HTTP/1.1\r\nTransfer-Encoding: {codings}\r\nConnection: close"
        );
        let stream = connect(&address, format!("{head}\r\n\r\n1\r\nw\r\n0\r\n\r\n").as_bytes());
        assert_eq!(&std::io::read_to_string(stream).unwrap()[9..12], status);
    }
    assert_eq!(ring.run(0, &["get", "k"]), "v\n");
}

#[test]
fn a_watcher_that_reconnects_is_told_to_forget_what_it_had() {
    let mut ring = Cluster::empty();
    let [_, address] = ring.start_with_fronts(0);
    // The events until `ready`, and the last id.
    let watch = |headers: &str| {
        let stream = connect(&address, &request("GET /v1/watch/k", headers, b""));
        let (mut events, mut id) = (Vec::new(), None);
        for line in BufReader::new(stream).lines().map(Result::unwrap) {
            id = line.strip_prefix("id: ").map(String::from).or(id);
            let Some(data) = line.strip_prefix("data: ") else { continue };
            let data: Value = serde_json::from_str(data).unwrap();
            if data["event"] == "ready" {
                break;
            }
            events.push(json!([data["event"], data["value"]]));
        }
        (events, id.unwrap())
    };
    ring.run(0, &["insert", "k", "gone"]);
    let (events, id) = watch("");
    assert_eq!(events, [json!(["added", "gone"])]);
    ring.run(0, &["set", "k", "fresh"]);
    let (events, _) = watch(&format!("Last-Event-ID: {id}\r\n"));
    assert_eq!(events, [json!(["reset", null]), json!(["added", "fresh"])]);
}

#[test]
fn both_fronts_say_that_the_node_is_loading() {
    let mut ring = Cluster::empty();
    let (redis, http) = (ring.address(1), ring.address(2));
    // The node is loading until it has been able to read this file.
    let format = ring.path(0).join("FORMAT");
    std::fs::create_dir(ring.path(0)).unwrap();
    success(std::process::Command::new("mkfifo").arg(&format).output().unwrap());
    ring.node_flags = vec![format!("--redis={redis}"), format!("--http={http}")];
    ring.start(0);
    for front in [&redis, &http] {
        eventually("it listens", || std::net::TcpStream::connect(front).ok());
    }

    let input = b"CLIENT SETNAME early\r\nPING\r\nSET k v\r\nDBSIZE\r\nINFO\r\n";
    let replies = crate::redis::exchange(&redis, input);
    let start = format!("+OK\r\n{}", "-LOADING the node is loading its data\r\n".repeat(3));
    assert!(replies.starts_with(&start) && replies.contains("loading:1"), "{replies}");
    for line in ["GET /healthz", "GET /readyz", "GET /metrics", "PUT /v1/keys/k", "GET /v1/watch/k"]
    {
        assert_eq!(
            send(&http, line, "", b""),
            (503, r#"{"error":"the node is loading its data"}"#.into())
        );
    }
    let (status, events) = send(&http, "GET /v1/watch/k", "Last-Event-ID: 1\r\n", b"");
    assert!(status == 200 && events.starts_with(": ") && !events.contains("data:"), "{events}");

    let mut early = connect(&redis, b"");
    std::fs::write(format, format!("{:100}", "chordal data format 2")).unwrap();
    eventually("it has loaded", || (send(&http, "GET /readyz", "", b"").0 == 200).then_some(()));
    early.write_all(b"SET k v\r\nQUIT\r\n").unwrap();
    assert_eq!(std::io::read_to_string(early).unwrap(), "+OK\r\n+OK\r\n");
}
