//! Which partition a key belongs to.

/// The partition that Java's client picks for `key`: its 32-bit MurmurHash2, without the sign bit.
pub fn partition_for(key: &[u8], partitions: u32) -> u32 {
    const KAFKA_SEED: u32 = 0x9747_b28c;
    (murmur2::murmur2(key, KAFKA_SEED) & 0x7fff_ffff) % partitions
}
