//! The HTTP API of a processor instance.
