use std::time::Duration;

async fn db_query() {
    tokio::time::sleep(Duration::from_millis(100)).await;
}

async fn handle() {
    db_query().await;
}

#[tokio::main]
async fn main() {
    tokio::spawn(handle()).await.unwrap();
}
