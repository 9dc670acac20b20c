//! Carrying one connection's traffic, in both directions.

use super::Faults;
use super::hold::{Side, Trap};
use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::Instant;

const BUFFER_BYTES: usize = 64 << 10;

/// With this many pieces delayed in one direction, the sender waits.
const MAX_PIECES_UNDER_WAY: usize = 256;

/// More than a broker takes or sends by default.
const MAX_FRAME_BYTES: u32 = 128 << 20;

/// Where a frame has its correlation id.
const REQUEST_ID: Range<usize> = 8..12;
const RESPONSE_ID: Range<usize> = 4..8;

/// Returns once the server has closed its side, or with an error when a held message is dropped. A
/// client that goes away ends nothing by itself: the server first gets all that it sent.
pub(super) async fn carry(mut client: TcpStream, server: SocketAddr, faults: &Faults) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());

    // The traps for responses, each with its request's correlation id.
    let awaited: Mutex<Vec<(Vec<u8>, Trap)>> = Mutex::default();
    let requests = pump(from_client, to_server, faults, |request| {
        let traps = faults.traps.as_ref()?;
        if let Some(rewrite) = faults.rewrite.get() {
            rewrite(request);
        }
        let trap = traps.take_for(request)?;
        if trap.side == Side::Request {
            return Some(trap);
        }
        awaited.lock().expect("no holder panics").push((request.get(REQUEST_ID)?.into(), trap));
        None
    });
    let responses = pump(from_server, to_client, faults, |response| {
        let (id, mut awaited) = (response.get(RESPONSE_ID)?, awaited.lock().expect("no holder panics"));
        awaited.extract_if(.., |(wanted, _)| wanted == id).next().map(|(_, trap)| trap)
    });
    tokio::select! {
        Err(dropped) = requests => Err(dropped),
        ended = responses => ended,
    }
}

/// Moves one direction's traffic to its end. Reading runs ahead of writing, so that delays overlap
/// as on a long line.
async fn pump(
    from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    faults: &Faults,
    trap_for: impl Fn(&mut Vec<u8>) -> Option<Trap>,
) -> io::Result<()> {
    let (sender, mut under_way) = mpsc::channel(MAX_PIECES_UNDER_WAY);
    let reading = async move {
        let mut from = BufReader::with_capacity(BUFFER_BYTES, from);
        while let Ok(mut piece) = read_piece(&mut from, faults.traps.is_some()).await {
            let delay = Duration::from_micros(faults.delay_us.load(Ordering::Relaxed));
            let due = (!delay.is_zero()).then(|| Instant::now() + delay);
            let trap = trap_for(&mut piece);
            sender.send((piece, due, trap)).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
        Ok(())
    };
    let writing = async {
        while let Some((piece, due, trap)) = under_way.recv().await {
            if let Some(due) = due {
                tokio::time::sleep_until(due).await;
            }
            if let Some(trap) = trap
                && !trap.spring().await
            {
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            // A receiver that has gone is noticed by the other direction, which may still hold a message.
            let _ = to.write_all(&piece).await;
        }
        let _ = to.shutdown().await;
        Ok(())
    };
    tokio::try_join!(reading, writing).map(drop)
}

/// One Kafka frame with its length, or else whatever has come. The end of the stream is an error.
async fn read_piece(from: &mut BufReader<ReadHalf<'_>>, framed: bool) -> io::Result<Vec<u8>> {
    if !framed {
        let piece = from.fill_buf().await?.to_vec();
        from.consume(piece.len());
        return if piece.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(piece) };
    }
    let length = from.read_u32().await?;
    if length > MAX_FRAME_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut frame = vec![0; 4 + length as usize];
    frame[..4].copy_from_slice(&length.to_be_bytes());
    from.read_exact(&mut frame[4..]).await?;
    Ok(frame)
}
