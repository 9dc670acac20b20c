//! The broker that the tests share, and the proxy through which a test's victim reaches it.

use anyhow::Result;
use bytes::Bytes;
use kafka_protocol::messages::{
    ApiKey, DescribeGroupsRequest, DescribeGroupsResponse, GroupId, RequestHeader, ResponseHeader,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};
use sagastream_stack::{DataFolder, Hold, Kafka, Lifespan, Proxy};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{OnceCell, oneshot};

/// Tests run side by side, so each holds only messages that name its own application.
pub(crate) struct Broker {
    pub kafka: Kafka,
    pub proxy: Proxy,
}

impl Broker {
    pub(crate) async fn shared() -> Result<&'static Self> {
        static BROKER: OnceCell<Broker> = OnceCell::const_new();
        BROKER.get_or_try_init(Self::start).await
    }

    /// On a runtime of its own, because the proxy must outlive the first test's.
    async fn start() -> Result<Self> {
        let (folder, (sender, started)) = (DataFolder::temporary()?, oneshot::channel());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::spawn(move || {
            runtime.block_on(async {
                drop(sender.send(Kafka::start_with_proxy(&folder, Lifespan::Brief).await));
                std::future::pending::<()>().await;
            });
        });
        let (kafka, proxy) = started.await??;
        Ok(Self { kafka, proxy })
    }

    pub(crate) fn hold(&self, request: ApiKey, needle: &str) -> Hold {
        self.proxy.hold_request(request as i16, needle)
    }

    /// Holds a request, and each repeat of it for longer than a test waits.
    pub(crate) fn hold_all(&self, request: ApiKey, needle: &str) -> Vec<Hold> {
        (0..100).map(|_| self.hold(request, needle)).collect()
    }

    /// For what an operator's tools can ask, and `rdkafka` cannot.
    pub(crate) async fn ask<R, A>(&self, key: ApiKey, version: i16, request: &R) -> Result<A>
    where
        R: Encodable + HeaderVersion,
        A: Decodable + HeaderVersion,
    {
        let header =
            RequestHeader::default().with_request_api_key(key as i16).with_request_api_version(version);
        let mut frame = Vec::new();
        header.encode(&mut frame, R::header_version(version))?;
        request.encode(&mut frame, version)?;
        let mut stream = TcpStream::connect(self.kafka.brokers()).await?;
        stream.write_u32(frame.len().try_into()?).await?;
        stream.write_all(&frame).await?;

        let mut answer = vec![0; stream.read_u32().await? as usize];
        stream.read_exact(&mut answer).await?;
        let mut answer = Bytes::from(answer);
        ResponseHeader::decode(&mut answer, A::header_version(version))?;
        A::decode(&mut answer, version)
    }

    /// The ids of a group's members, unless it is rebalancing.
    pub(crate) async fn members(&self, group: &str) -> Result<Option<Vec<String>>> {
        let request = DescribeGroupsRequest::default().with_groups(vec![GroupId(group.to_owned().into())]);
        let mut answer: DescribeGroupsResponse = self.ask(ApiKey::DescribeGroups, 5, &request).await?;
        let group = answer.groups.remove(0);
        let ids = group.members.iter().map(|member| member.member_id.to_string()).collect();
        Ok((&*group.group_state == "Stable").then_some(ids))
    }
}
