"""Books seats for the step in saga.toml, by the rules of docs/protocol.md."""

import base64
import json
import logging
import os
import signal
import time
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime, timedelta, timezone
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import psycopg
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

T = TypeVar("T")
Json = dict[str, Any]

log = logging.getLogger("seats")

KAFKA = {"bootstrap.servers": os.environ["BROKERS"]}
DATABASE = os.environ["DATABASE"]
CONSUMER = {
    "group.id": "seats",
    "isolation.level": "read_committed",
    "enable.auto.commit": "false",
    "auto.offset.reset": "earliest",
    "session.timeout.ms": "6000",
    "heartbeat.interval.ms": "1000",
    "topic.metadata.refresh.interval.ms": "3000",  # The topic may be created after we start.
}
TYPES = ("BookSeat", "QueryBooking", "BlockBooking", "ReleaseSeat")
INTENTS = ("do", "ask", "block", "undo", "settle")
# The command's own fault: no wait would cure these.
POISON = (ValueError, RecursionError, psycopg.DataError, psycopg.errors.ProgramLimitExceeded)


def text(source: object, field: str) -> str:
    """Reads a string, short enough for any answer or dead letter that quotes it to fit a record."""
    value = source.get(field) if isinstance(source, dict) else None
    if not isinstance(value, str) or len(value.encode()) > 10_000:
        raise ValueError(f"`{field}` must be a string of at most 10,000 bytes")
    return value


class Command:
    """A command's envelope. The payload is left to the handlers, as most commands run none."""

    def __init__(self, body: Json) -> None:
        self.message_id = text(body, "messageId")
        self.row_id = (text(body, "app"), text(body, "idempotencyKey"))
        self.intent = text(body, "intent")
        self.first_sent = datetime.fromisoformat(text(body, "firstSentAt").replace("Z", "+00:00"))
        self.payload, self.applied = body.get("payload"), body.get("applied")
        if text(body, "type") not in TYPES or self.intent not in INTENTS:
            raise ValueError(f"no step takes `{body['type']}` with the intent `{self.intent}`")
        if self.first_sent.tzinfo is None:
            raise ValueError("`firstSentAt` has no time zone")
        if self.intent == "settle" and not isinstance(self.applied, bool):
            raise ValueError("`applied` must be true or false")


def book(db: psycopg.Connection, command: Command) -> str | None:
    """Takes the seat, or writes nothing and returns the reason for refusing."""
    seat = text(command.payload, "seat")
    if not seat:
        return "no seat was named"
    sql = "INSERT INTO bookings VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
    return None if db.execute(sql, (seat, *command.row_id)).rowcount else f"seat {seat} is taken"


def release(db: psycopg.Connection, command: Command) -> None:
    sql = "DELETE FROM bookings WHERE (seat, app, key) = (%s, %s, %s)"
    db.execute(sql, (text(command.payload, "seat"), *command.row_id))


def decide(db: psycopg.Connection, command: Command) -> Json:
    """The protocol's table: moves the row on and returns the answer. Needs a transaction."""
    intent, row_id = command.intent, command.row_id
    db.execute("SELECT pg_advisory_xact_lock(hashtext(%s), hashtext(%s))", row_id)
    sql = "SELECT state, reason, first_sent_at FROM steps WHERE (app, key) = (%s, %s)"
    no_row = (None, None, command.first_sent)
    state, reason, first_sent = db.execute(sql, row_id).fetchone() or no_row

    reused = command.first_sent - first_sent > timedelta(hours=1)
    forgotten = state is None and datetime.now(timezone.utc) - first_sent > timedelta(days=30)
    if (reused or forgotten) and intent != "settle":
        return {"type": "Expired"}
    if reused:
        state, reason, first_sent = no_row

    match intent, state:
        case "ask", None:
            return {"type": "NotFound"}
        case "do", None:
            reason = book(db, command)
            state = "refused" if reason else "applied"
        case "block" | "undo", None:
            state = "blocked"
        case "undo", "applied":
            release(db, command)
            state = "undone"
        case "settle", _:
            state, reason = "applied" if command.applied and state != "undone" else "undone", None
    db.execute(
        """INSERT INTO steps VALUES (%s, %s, %s, %s, %s) ON CONFLICT (app, key) DO UPDATE
        SET state = excluded.state, reason = excluded.reason,
            first_sent_at = excluded.first_sent_at""",
        (*row_id, state, reason, first_sent),
    )

    if state == "applied":
        return {"type": "SeatBooked", "payload": {}}
    if intent in ("do", "ask"):
        return {"type": "SeatRefused", "reason": reason or f"the booking was {state}"}
    return {"type": "BookingBlocked" if intent == "block" else "SeatReleased"}


@cache
def connection() -> psycopg.Connection:
    db = psycopg.connect(DATABASE, autocommit=True, connect_timeout=5, tcp_user_timeout=10_000)
    db.execute(Path(__file__).with_name("schema.sql").read_bytes())
    return db


def transact(command: Command) -> Json:
    db = connection()
    try:
        with db.transaction():
            return decide(db, command)
    except psycopg.Error:
        db.close()
        connection.cache_clear()
        raise


def patiently(action: Callable[[], T]) -> T:
    """Repeats the action for as long as Postgres or Kafka is away."""
    while True:
        try:
            return action()
        except POISON:
            raise
        except (psycopg.Error, KafkaException) as error:
            log.warning("trying again in a second: %s", error)
            time.sleep(1)


def send(producer: Producer, topic: str, body: Json) -> None:
    """Returns only once Kafka has acknowledged the record."""
    errors: list[KafkaError | None] = []
    producer.produce(
        topic, json.dumps(body), body["sagaId"], on_delivery=lambda error, _: errors.append(error)
    )
    while not errors:
        producer.flush(1)
    if errors[0]:
        raise KafkaException(errors[0])


def dead_letter(record: Message, saga_id: str | None, error: Exception) -> Json:
    value = record.value() or b""
    protobuf = ("content-type", b"application/x-protobuf") in (record.headers() or [])
    cause = "this participant reads only JSON" if protobuf else str(error)
    origin = {"topic": record.topic(), "partition": record.partition(), "offset": record.offset()}
    log.error("dead letter from %s: %r", origin, cause)
    return {
        "sagaId": saga_id,
        "step": None,
        "origin": origin,
        "encoding": "protobuf" if protobuf else "json",
        "original": base64.b64encode(value[:500_000]).decode(),
        "truncated": len(value) > 500_000,
        "attempts": [{"at": datetime.now(timezone.utc).isoformat(), "error": cause}],
    }


def handle(producer: Producer, record: Message) -> None:
    """Returns once the command's answer, or its dead letter, is safe in Kafka."""
    saga_id = None
    try:
        body = json.loads(record.value() or b"")
        saga_id = text(body, "sagaId")
        command = Command(body)
        topic, message = "seats.replies", patiently(lambda: transact(command))
        message |= {"messageId": str(uuid.uuid4()), "causationId": command.message_id}
        message |= {"sagaId": saga_id, "app": body["app"]}
    except POISON as error:
        topic, message = "seats.dlt", dead_letter(record, saga_id, error)
    patiently(lambda: send(producer, topic, message))


def create_dead_letter_topic() -> None:
    admin = AdminClient({**KAFKA})
    try:
        admin.create_topics([NewTopic("seats.dlt", 1)], request_timeout=5)["seats.dlt"].result()
    except KafkaException as error:
        if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    patiently(connection)
    patiently(create_dead_letter_topic)
    producer = Producer({**KAFKA, "acks": "all"})
    with closing(Consumer({**KAFKA, **CONSUMER})) as consumer:
        consumer.subscribe(["seats.commands"])
        while True:
            record = consumer.poll(1)
            if record is None:
                continue
            if record.error():
                log.warning("reading commands: %s", record.error())
                continue
            handle(producer, record)
            try:
                consumer.commit(message=record, asynchronous=False)
            except KafkaException as error:
                log.warning("the offset is not committed, so it may come again: %s", error)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
