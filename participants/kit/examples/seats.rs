//! A whole participant: `cargo run -p sagastream-kit --example seats -- BROKERS DATABASE_URL`.

use sagastream_kit::*;

const SCHEMA: &str = "CREATE TABLE seats (seat text PRIMARY KEY, taken_by text NOT NULL)";

struct Book;

impl Step for Book {
    fn types(&self) -> Types {
        Types {
            commands: &["BookSeat", "FreeSeat"],
            applied: "SeatBooked",
            refused: "SeatRefused",
            blocked: "SeatFreed",
            undone: "SeatFreed",
        }
    }

    async fn apply(&self, tx: &mut Transaction, command: &Message) -> Result<Outcome> {
        let seat: String = command.json()?;
        let sql = "INSERT INTO seats VALUES ($1, $2) ON CONFLICT DO NOTHING";
        Ok(match tx.execute(sql, &[&seat, &command.saga_id()]).await? {
            0 => Outcome::Refused(format!("{seat} is taken")),
            _ => Outcome::applied(),
        })
    }

    async fn undo(&self, tx: &mut Transaction, command: &Message) -> Result<()> {
        let seat: String = command.json()?;
        tx.execute("DELETE FROM seats WHERE seat = $1", &[&seat]).await.map(drop)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let [_, brokers, url] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err(Error::failed("usage: seats BROKERS DATABASE_URL"));
    };
    let database = Database::open(url, &[SCHEMA]).await?;
    let stop = stop_on_signal().map_err(Error::failed)?;
    Service::new("seats", KafkaSettings::new(brokers), database).step(Book).run(stop).await
}
