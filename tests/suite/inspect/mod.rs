mod blocking;
mod handles;
mod load;
pub mod trace;
