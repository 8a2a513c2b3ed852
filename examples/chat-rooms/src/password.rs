//! Checking a password. That is slow on purpose, so it happens off the loop.

use std::io;
use std::sync::Arc;

use argon2::Argon2;
use argon2::password_hash::rand_core::OsRng;
use argon2::password_hash::{PasswordHashString, PasswordHasher, PasswordVerifier, SaltString};
use tidewheel::BlockingPool;

use crate::event::Farewell;

/// Each check takes a core and 19 MiB, so this bounds what a crowd of guessers can cost.
const THREADS: usize = 2;
/// A few seconds' worth.
const MAX_WAITING: usize = 100;

pub struct Checker {
    hash: Arc<PasswordHashString>,
    pool: BlockingPool,
}

impl Checker {
    pub fn new(hash: &str) -> io::Result<Self> {
        let parsed = PasswordHashString::new(hash.trim()).ok();
        let hash =
            parsed.filter(|hash| hash.algorithm().starts_with("argon2") && hash.hash().is_some());
        let hash = hash.ok_or_else(|| io::Error::other("the password hash is not one from --hash-password; in a shell, put it in single quotes"))?;
        Ok(Self { hash: Arc::new(hash), pool: BlockingPool::new("passwords", THREADS) })
    }

    /// Whether `password` is the right one.
    pub async fn check(&self, password: String) -> Result<bool, Farewell> {
        if self.pool.queued() >= MAX_WAITING {
            return Err(Farewell::Busy);
        }
        let hash = Arc::clone(&self.hash);
        let verdict = self.pool.spawn(move || {
            Argon2::default().verify_password(password.as_bytes(), &hash.password_hash()).is_ok()
        });
        verdict.await.map_err(|_| Farewell::Busy)
    }
}

/// Reads a password from standard input, and prints what `--password-hash` takes.
pub fn print_hash_of_input() -> io::Result<()> {
    let password = io::stdin().lines().next().transpose()?.filter(|line| !line.is_empty());
    let (password, salt) = (
        password.ok_or_else(|| io::Error::other("give the password on standard input"))?,
        SaltString::generate(OsRng),
    );
    println!(
        "{}",
        Argon2::default().hash_password(password.as_bytes(), &salt).map_err(io::Error::other)?
    );
    Ok(())
}
