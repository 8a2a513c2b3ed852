mod blocking;
mod handles;
mod load;
mod page;
pub mod trace;
