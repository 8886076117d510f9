//! Three connections to hyper 0.14: one is idle after a request, one waits in its handler, and one sends for ever.
use std::convert::Infallible;
use std::time::Duration;

use hyper::service::service_fn;
use hyper::{Body, Request, Response};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

async fn db_query() {
    sleep(Duration::from_secs(3600)).await;
}

async fn handle(request: Request<Body>) -> Result<Response<Body>, Infallible> {
    match request.uri().path() {
        "/slow" => db_query().await,
        "/endless" => {
            let (sender, body) = Body::channel();
            std::mem::forget(sender);
            return Ok(Response::new(body));
        }
        _ => {}
    }
    Ok(Response::new(Body::from("ok")))
}

async fn serve(stream: TcpStream) {
    hyper::server::conn::Http::new().serve_connection(stream, service_fn(handle)).with_upgrades().await.ok();
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut clients = Vec::new();
    for path in ["/", "/slow", "/endless"] {
        let mut client = TcpStream::connect(listener.local_addr()?).await?;
        client.write_all(format!("GET {path} HTTP/1.1\r\nHost: here\r\n\r\n").as_bytes()).await?;
        clients.push(client);
        tokio::spawn(serve(listener.accept().await?.0));
    }
    for _ in 0..10 {
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
