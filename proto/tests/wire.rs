//! The wire contract, as other teams' programs meet it.

use proptest::prelude::*;
use sagastream_proto::{
    Encoding, Envelope, Intent, StepResult, Timestamp, join_parts, partition_for, shop, split_parts,
};

const BOTH: [Encoding; 2] = [Encoding::Json, Encoding::Protobuf];

fn json(text: &str) -> Result<Envelope<'_>, String> {
    Envelope::decode(Encoding::Json, text.as_bytes()).map_err(|error| error.to_string())
}

#[test]
fn a_command_is_written_as_documented() {
    let at = "2027-01-02T10:15:02.120Z".parse().ok();
    let command = Envelope {
        message_id: "m2".into(),
        kind: "ChargePayment".into(),
        saga_id: "order-5001".into(),
        causation_id: Some("m1".into()),
        occurred_at: at,
        app: Some("order-saga".into()),
        intent: Some(Intent::Do),
        idempotency_key: Some("order-5001/charge".into()),
        first_sent_at: at,
        reply_to: Some("payment.replies".into()),
        payload: br#"{"amount": 7.50}"#.into(),
        ..Envelope::default()
    };
    let expected = concat!(
        r#"{"messageId":"m2","type":"ChargePayment","sagaId":"order-5001","causationId":"m1","#,
        r#""occurredAt":"2027-01-02T10:15:02.120Z","schemaVersion":1,"app":"order-saga","intent":"do","#,
        r#""idempotencyKey":"order-5001/charge","firstSentAt":"2027-01-02T10:15:02.120Z","#,
        r#""replyTo":"payment.replies","payload":{"amount": 7.50}}"#
    );
    assert_eq!(String::from_utf8(command.encode()).unwrap(), expected);
}

#[test]
fn a_message_reads_the_same_however_it_is_laid_out() {
    let clean =
        json(r#"{"messageId":"7","type":"T","sagaId":"5001","occurredAt":"2027-01-02T10:15:02Z"}"#).unwrap();
    for variant in [
        "\u{feff}{\r\n \"messageId\": \"7\",\r\n \"type\": \"T\", \"sagaId\": \"5001\",\r\n \"occurredAt\": \"2027-01-02T10:15:02Z\"\r\n}\r\n",
        r#"{"messageId":7,"type":"\u0054","sagaId":5001,"occurredAt":"2027-01-02 17:15:02.000000+07:00"}"#,
        r#"{"x":[{}],"payload":null,"app":null,"sagaId":"5001","type":"T","messageId":"7","occurredAt":"2027-01-02t10:15:02z"}"#,
    ] {
        assert_eq!(json(variant).as_ref(), Ok(&clean), "{variant}");
    }
}

#[test]
fn a_bad_message_is_refused_with_its_cause() {
    let long = format!(r#"{{"messageId":"m","type":"T","sagaId":"{}"}}"#, "x".repeat(513));
    for (text, cause) in [
        ("", "no value"),
        ("7", "expected an object"),
        (r#"{"type":"T","sagaId":"s"}"#, "missing field `messageId`"),
        (r#"{"messageId":"m","type":"T","sagaId":""}"#, "`sagaId` is missing or empty"),
        (r#"{"messageId":"m","type":"T","sagaId":"a\u0000"}"#, "`sagaId` contains a control character"),
        (r#"{"messageId":"m","type":"T","sagaId":"s","occurredAt":"01/02/2027"}"#, "not an RFC 3339 time"),
        (&long, "the limit is 512"),
    ] {
        let error = json(text).unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn parts_pass_through_byte_for_byte() {
    let parts =
        split_parts(Encoding::Json, br#"{"a": {"price": 1.10,  "n": 1e30}, "absent": null}"#).unwrap();
    assert_eq!(parts.len(), 1);
    assert_eq!((&*parts[0].name, &*parts[0].bytes), ("a", &br#"{"price": 1.10,  "n": 1e30}"#[..]));

    let payment = shop::Payment { order_id: 5001, amount: 790_000, ..Default::default() };
    for encoding in BOTH {
        let payload = join_parts(encoding, &[("payment", &encoding.write(&payment))]);
        let parts = split_parts(encoding, &payload).unwrap();
        assert_eq!(encoding.read::<shop::Payment>(&parts[0].bytes).unwrap(), payment);
    }
}

#[test]
fn only_the_protobuf_content_type_means_protobuf() {
    assert_eq!(Encoding::from_content_type(b"Application/X-Protobuf; v=1"), Encoding::Protobuf);
    assert_eq!(Encoding::from_content_type(b"application/json"), Encoding::Json);
}

/// The hashes are those of `org.apache.kafka.common.utils.Utils.murmur2`.
#[test]
fn keys_are_partitioned_as_by_the_java_client() {
    for (key, hash) in [("21", -973_932_308_i32), ("foobar", -790_332_482), ("abc", 479_470_107)] {
        assert_eq!(partition_for(key.as_bytes(), 1_000_003), (hash & i32::MAX).cast_unsigned() % 1_000_003);
    }
}

proptest! {
    #[test]
    fn an_envelope_survives_either_encoding(
        encoding in prop::sample::select(&BOTH),
        id in "\\PC{1,40}",
        text in any::<Option<String>>(),
        millis in any::<Option<u64>>(),
        number in any::<u32>(),
    ) {
        let (payload, text) = (number.to_string().into_bytes(), text.as_deref().map(Into::into));
        let envelope = Envelope {
            encoding,
            message_id: id.as_str().into(),
            kind: id.as_str().into(),
            saga_id: id.as_str().into(),
            saga: text.clone(),
author: text.clone(),
step: text.clone(),
applied: millis.map(|millis| millis % 2 == 0),
            reason: text,
            intent: millis.map(|_| Intent::Block),
            first_sent_at: millis.map(Timestamp::from_millis),
            results: vec![StepResult { step: id.as_str().into(), encoding, payload: payload.as_slice().into() }],
            payload: payload.as_slice().into(),
            ..Envelope::default()
        };
        let bytes = envelope.encode();
        prop_assert_eq!(Envelope::decode(encoding, &bytes).unwrap(), envelope);
    }
}

#[test]
fn a_traceparent_is_read_as_the_standard_says() {
    let read =
        |text: &str| sagastream_proto::TraceParent::parse(text.as_bytes()).map(|read| read.to_string());
    let good = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01";
    for same in
        [good.into(), format!(" {good}\t"), format!("01{}-more", &good[2..]), good.replace("-01", "-03")]
    {
        assert_eq!(read(&same).as_deref(), Some(good), "{same}");
    }
    assert!(read(&good.replace("-01", "-00")).unwrap().ends_with("-00"));
    for ignored in [
        String::new(),
        good.to_uppercase(),
        good[..54].into(),
        format!("{good}-more"),
        format!("ff{}", &good[2..]),
        good.replace("00f067aa0ba902b7", &"0".repeat(16)),
        good.replace("0af7651916cd43dd8448eb211c80319c", &"0".repeat(32)),
    ] {
        assert_eq!(read(&ignored), None, "{ignored}");
    }
}
