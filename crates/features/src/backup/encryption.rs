//! A passphrase on a backup, in the age format.

use std::io::{self, Read, Write};
use std::iter::once;

use age::stream::{StreamReader, StreamWriter};
use age::{DecryptError, Decryptor, Encryptor, scrypt};
use anyhow::{Result, anyhow, ensure};
use lf_base::Secret;

/// How every file in the age format begins.
pub const MAGIC: &[u8] = b"age-encryption.org/v1\n";
/// The logarithm of scrypt's cost, as the `age` program has it. This takes 256 MiB. It is fixed, so
/// that a slow machine can open what a fast one wrote.
const WORK_FACTOR: u8 = 18;
/// A file may not ask for more than 1 GiB.
const MAX_WORK_FACTOR: u8 = 20;

/// The file is whole only once the writer's `finish` has returned.
pub fn encrypt<W: Write>(out: W, passphrase: &Secret) -> Result<StreamWriter<W>> {
    let mut recipient = scrypt::Recipient::new(passphrase.expose().into());
    recipient.set_work_factor(WORK_FACTOR);
    Ok(Encryptor::with_recipients(once(&recipient as _))?.wrap_output(out)?)
}

pub fn decrypt<R: Read>(
    input: R,
    passphrase: impl FnOnce() -> Result<Secret>,
) -> Result<StreamReader<R>> {
    let decryptor = Decryptor::new(input).map_err(explain)?;
    ensure!(
        decryptor.is_scrypt(),
        "the file is encrypted to a public key; pipe `age --decrypt` into `lf restore -`"
    );
    let mut identity = scrypt::Identity::new(passphrase()?.expose().into());
    identity.set_max_work_factor(MAX_WORK_FACTOR);
    decryptor.decrypt(once(&identity as _)).map_err(explain)
}

fn explain(error: DecryptError) -> anyhow::Error {
    match error {
        DecryptError::DecryptionFailed => anyhow!("the passphrase is wrong"),
        DecryptError::ExcessiveWork { .. } => anyhow!(
            "its passphrase needs more memory than lf allows; pipe `age --decrypt` into `lf restore -`"
        ),
        DecryptError::Io(error) if error.kind() != io::ErrorKind::UnexpectedEof => error.into(),
        _ => anyhow!("the backup is cut short or damaged in its header"),
    }
}
