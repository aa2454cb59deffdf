//! A gRPC client of etcd: the few calls that the loads need.

use anyhow::{Result, ensure};
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;

use crate::Store;

pub struct Cluster(Channel);

#[derive(prost::Message)]
struct Put {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

/// Linearizable, which is etcd's default.
#[derive(prost::Message)]
struct Range {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
}

#[derive(prost::Message)]
struct Found {
    #[prost(message, repeated, tag = "2")]
    keys: Vec<Revision>,
    #[prost(int64, tag = "4")]
    count: i64,
}

/// A put if the key has this revision, and else a read.
#[derive(prost::Message)]
struct Txn {
    #[prost(message, required, tag = "1")]
    compare: Compare,
    #[prost(message, required, tag = "2")]
    success: Op,
    #[prost(message, required, tag = "3")]
    failure: Op,
}

#[derive(prost::Message)]
struct Compare {
    #[prost(int32, tag = "2")]
    target: i32,
    #[prost(bytes, tag = "3")]
    key: Vec<u8>,
    #[prost(int64, required, tag = "6")]
    mod_revision: i64,
}

#[derive(prost::Message)]
struct Op {
    #[prost(message, tag = "1")]
    range: Option<Range>,
    #[prost(message, tag = "2")]
    put: Option<Put>,
}

#[derive(prost::Message)]
struct Transacted {
    #[prost(message, required, tag = "1")]
    header: Revision,
    #[prost(bool, tag = "2")]
    succeeded: bool,
    #[prost(message, repeated, tag = "3")]
    responses: Vec<Response>,
}

#[derive(prost::Message)]
struct Response {
    #[prost(message, tag = "1")]
    range: Option<Found>,
}

/// A header's revision and a key's have the same number.
#[derive(prost::Message)]
struct Revision {
    #[prost(int64, tag = "3")]
    revision: i64,
}

#[derive(prost::Message)]
struct Grant {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int64, tag = "2")]
    id: i64,
}

/// A request to lock or to unlock.
#[derive(prost::Message)]
struct Lock {
    #[prost(bytes, tag = "1")]
    name: Vec<u8>,
    #[prost(int64, tag = "2")]
    lease: i64,
}

#[derive(prost::Message)]
struct Locked {
    #[prost(bytes, tag = "2")]
    key: Vec<u8>,
}

const MOD_REVISION: i32 = 2;

impl Cluster {
    pub async fn connect(url: String) -> Result<Cluster> {
        Ok(Cluster(Endpoint::from_shared(url)?.tcp_nodelay(true).connect().await?))
    }

    async fn call<Q, A>(&self, path: &'static str, question: Q) -> Result<A>
    where
        Q: prost::Message + 'static,
        A: prost::Message + Default + 'static,
    {
        let mut grpc = Grpc::new(self.0.clone());
        grpc.ready().await?;
        let path = tonic::codegen::http::uri::PathAndQuery::from_static(path);
        let answer = grpc.unary(tonic::Request::new(question), path, ProstCodec::default());
        Ok(answer.await?.into_inner())
    }
}

impl Store for Cluster {
    async fn write(&self, _: usize, key: Vec<u8>, value: Vec<u8>) -> Result<()> {
        self.call("/etcdserverpb.KV/Put", Put { key, value }).await
    }

    async fn read(&self, _: usize, key: Vec<u8>) -> Result<()> {
        let found: Found = self.call("/etcdserverpb.KV/Range", Range { key }).await?;
        ensure!(found.count == 1, "etcd has lost a key");
        Ok(())
    }

    async fn swap(&self, revision: &mut i64) -> Result<()> {
        let key = || b"swapped".to_vec();
        loop {
            let txn = Txn {
                compare: Compare { target: MOD_REVISION, key: key(), mod_revision: *revision },
                success: Op {
                    range: None,
                    put: Some(Put { key: key(), value: revision.to_string().into() }),
                },
                failure: Op { range: Some(Range { key: key() }), put: None },
            };
            let done: Transacted = self.call("/etcdserverpb.KV/Txn", txn).await?;
            let found = done.responses.first().and_then(|it| it.range.as_ref()?.keys.first());
            *revision = found.unwrap_or(&done.header).revision;
            if done.succeeded {
                return Ok(());
            }
        }
    }

    async fn lock(&self, lease: &mut i64) -> Result<()> {
        if *lease == 0 {
            *lease = fastrand::i64(1..);
            self.call::<_, ()>(
                "/etcdserverpb.Lease/LeaseGrant",
                Grant { seconds: 3600, id: *lease },
            )
            .await?;
        }
        let held: Locked =
            self.call("/v3lockpb.Lock/Lock", Lock { name: b"lock".into(), lease: *lease }).await?;
        self.call("/v3lockpb.Lock/Unlock", Lock { name: held.key, lease: 0 }).await
    }
}
