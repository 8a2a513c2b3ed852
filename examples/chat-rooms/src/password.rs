//! Checking a password. That is slow on purpose, so it happens off the loop.

use std::io;
use std::sync::Arc;

use argon2::Argon2;
use argon2::password_hash::rand_core::OsRng;
use argon2::password_hash::{PasswordHashString, PasswordHasher, PasswordVerifier, SaltString};
use tidewheel::{BlockingPool, Promise};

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

    /// An error if there is no capacity to check it now.
    pub fn check(&self, password: &str) -> Promise<io::Result<bool>> {
        if self.pool.queued() >= MAX_WAITING {
            return Promise::resolved(Err(io::ErrorKind::ResourceBusy.into()));
        }
        let (hash, password) = (Arc::clone(&self.hash), password.to_owned());
        self.pool.spawn(move || {
            Argon2::default().verify_password(password.as_bytes(), &hash.password_hash()).is_ok()
        })
    }
}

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
