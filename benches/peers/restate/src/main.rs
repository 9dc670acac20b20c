//! The saga's services and its load generator. `./dev bench --peers` starts both.

mod load;
mod order;
mod services;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Error = Box<dyn std::error::Error + Send + Sync>;

// One thread each: the Restate server needs most of a small machine.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    match args[..] {
        ["serve", port] => {
            let postgres = std::env::var("PEER_DATABASE").ok().filter(|url| !url.is_empty());
            services::serve(port.parse()?, postgres.as_deref()).await
        }
        ["closed", port, first_id, seconds, in_flight] => {
            load::closed(port.parse()?, first_id.parse()?, seconds.parse()?, in_flight.parse()?).await
        }
        ["open", port, first_id, seconds, rate, backlog] => {
            load::open(port.parse()?, first_id.parse()?, seconds.parse()?, rate.parse()?, backlog.parse()?)
                .await
        }
        _ => Err("usage: serve PORT | closed|open PORT FIRST_ID SECONDS (IN_FLIGHT | RATE BACKLOG)".into()),
    }
}
