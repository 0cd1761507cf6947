use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use lf_kit::{Module, Slot};
use serde_json::{Value, json};

/// Answers the door's next request, on a connection of its own, and gives its body.
fn answer(door: &TcpListener, with: Value) -> Value {
    let mut reader = BufReader::new(door.accept().unwrap().0);
    let lines = (&mut reader).lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let body = serde_json::from_reader((&mut reader).take(length.parse().unwrap())).unwrap();
    write!(reader.get_mut(), "HTTP/1.0 200 OK\r\n\r\n{with}").unwrap();
    body
}

#[tokio::test]
async fn a_dropped_permit_is_released() {
    let door = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", door.local_addr().unwrap());
    let (sender, release) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        answer(&door, json!({"outcome": "granted", "permit": "p7"}));
        sender.send(answer(&door, json!({})))
    });

    let module = Module::core("careless", Slot::Judge)
        .method("forget", |ctx, _: Value| async move { ctx.permit().await.map(drop) });
    let request = json!({"method": "forget", "hostLimits": {"url": url, "ticket": "t"}});
    module.into_service().unwrap().answer(request.to_string().as_bytes(), None).await.unwrap();
    let release = tokio::time::timeout(crate::harness::WAIT_TIMEOUT, release).await.unwrap();
    assert_eq!(release.unwrap(), json!({"op": "release", "permit": "p7"}));
}
