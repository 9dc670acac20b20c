//! One connection to one broker, used by one thread at a time.

use crate::log::Doubt;
use bytes::Bytes;
use kafka_protocol::messages::{self, ApiKey, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

const CONNECT_PATIENCE: Duration = Duration::from_secs(2);

/// No answer to our requests comes near it. One that seems to is not from a Kafka listener of this kind.
const MAX_RESPONSE_BYTES: usize = 64 << 20;

/// A request, in the version that we send. Every broker since Kafka 3.0 takes these.
pub(crate) trait Call: Encodable + HeaderVersion {
    type Response: Decodable + HeaderVersion;
    const KEY: ApiKey;
    const VERSION: i16;
}

macro_rules! calls {
    ($($key:ident $version:literal: $request:ident -> $response:ident;)*) => {
        $(impl Call for messages::$request {
            type Response = messages::$response;
            const KEY: ApiKey = ApiKey::$key;
            const VERSION: i16 = $version;
        })*
    };
}

calls! {
    Metadata 9: MetadataRequest -> MetadataResponse;
    FindCoordinator 3: FindCoordinatorRequest -> FindCoordinatorResponse;
    InitProducerId 4: InitProducerIdRequest -> InitProducerIdResponse;
    AddPartitionsToTxn 3: AddPartitionsToTxnRequest -> AddPartitionsToTxnResponse;
    Produce 9: ProduceRequest -> ProduceResponse;
    AddOffsetsToTxn 3: AddOffsetsToTxnRequest -> AddOffsetsToTxnResponse;
    TxnOffsetCommit 3: TxnOffsetCommitRequest -> TxnOffsetCommitResponse;
    EndTxn 3: EndTxnRequest -> EndTxnResponse;
    LeaveGroup 4: LeaveGroupRequest -> LeaveGroupResponse;
    Fetch 12: FetchRequest -> FetchResponse;
    ListOffsets 6: ListOffsetsRequest -> ListOffsetsResponse;
    OffsetFetch 8: OffsetFetchRequest -> OffsetFetchResponse;
    ListGroups 4: ListGroupsRequest -> ListGroupsResponse;
    DescribeGroups 5: DescribeGroupsRequest -> DescribeGroupsResponse;
    // Sent only to a broker that has a group of this kind.
    ConsumerGroupDescribe 0: ConsumerGroupDescribeRequest -> ConsumerGroupDescribeResponse;
    ListTransactions 0: ListTransactionsRequest -> ListTransactionsResponse;
    DescribeTransactions 0: DescribeTransactionsRequest -> DescribeTransactionsResponse;
}

/// After an error it must be dropped: an answer may still be on its way.
pub(crate) struct Connection {
    address: String,
    stream: TcpStream,
    used_at: Instant,
}

impl Connection {
    pub(crate) fn open(address: &str) -> Result<Self, Doubt> {
        let open = || {
            let mut stream = Err(io::ErrorKind::AddrNotAvailable.into());
            for candidate in address.to_socket_addrs()? {
                stream = stream.or_else(|_| TcpStream::connect_timeout(&candidate, CONNECT_PATIENCE));
            }
            let stream = stream?;
            stream.set_nodelay(true)?;
            stream.set_write_timeout(Some(super::TRANSACTION_TIMEOUT))?;
            Ok(Self { address: address.to_owned(), stream, used_at: Instant::now() })
        };
        open().map_err(|error: io::Error| Doubt(format!("cannot connect to {address}: {error}")))
    }

    pub(crate) fn idle_for(&self) -> Duration {
        self.used_at.elapsed()
    }

    /// Whether the broker has hung up, as it does on an idle connection and when it stops.
    pub(crate) fn is_closed(&self) -> bool {
        let peeked = self.stream.set_nonblocking(true).and_then(|()| self.stream.peek(&mut [0]));
        let is_silent = peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        !is_silent || self.stream.set_nonblocking(false).is_err()
    }

    pub(crate) fn send<R: Call>(&mut self, request: &R) -> Result<(), Doubt> {
        self.used_at = Instant::now();
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY as i16)
            .with_request_api_version(R::VERSION)
            .with_client_id(Some(StrBytes::from_static_str("sagastream")));
        let header_version = R::header_version(R::VERSION);
        let len_bytes = header.compute_size(header_version).map_err(Doubt::of)?
            + request.compute_size(R::VERSION).map_err(Doubt::of)?;
        let mut frame = Vec::with_capacity(size_of::<u32>() + len_bytes);
        frame.extend((len_bytes as u32).to_be_bytes());
        header.encode(&mut frame, header_version).map_err(Doubt::of)?;
        request.encode(&mut frame, R::VERSION).map_err(Doubt::of)?;
        self.stream.write_all(&frame).map_err(|error| self.lost(&error))
    }

    /// The answer to the oldest request that has had none. A broker answers in order.
    pub(crate) fn receive<R: Call>(&mut self, deadline: Instant) -> Result<R::Response, Doubt> {
        let mut frame = self.read_frame(deadline).map_err(|error| self.lost(&error))?;
        ResponseHeader::decode(&mut frame, R::Response::header_version(R::VERSION)).map_err(Doubt::of)?;
        R::Response::decode(&mut frame, R::VERSION).map_err(Doubt::of)
    }

    fn read_frame(&mut self, deadline: Instant) -> io::Result<Bytes> {
        let patience = deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1));
        self.stream.set_read_timeout(Some(patience))?;
        let mut length = [0; size_of::<u32>()];
        self.stream.read_exact(&mut length)?;
        let len_bytes = u32::from_be_bytes(length) as usize;
        if len_bytes > MAX_RESPONSE_BYTES {
            return Err(io::Error::other("it does not speak Kafka's protocol"));
        }
        let mut frame = vec![0; len_bytes];
        self.stream.read_exact(&mut frame)?;
        Ok(frame.into())
    }

    fn lost(&self, error: &io::Error) -> Doubt {
        let cause = match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => "it took too long".to_owned(),
            io::ErrorKind::UnexpectedEof => "it closed the connection".to_owned(),
            _ => error.to_string(),
        };
        Doubt(format!("no answer from {}: {cause}", self.address))
    }
}
