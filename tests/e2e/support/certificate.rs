//! Certificates, good and bad.

use std::fs;
use std::ops::Range;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};
use tempfile::TempDir;

pub const ALWAYS: Range<i32> = 2000..3000;

pub struct Certificate(TempDir);

impl Certificate {
    /// By a CA of its own.
    pub fn issued(host: &str, years: Range<i32>) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Test CA");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let (mut subject, key) = (CertificateParams::new([host.to_owned()]).unwrap(), KeyPair::generate().unwrap());
        [subject.not_before, subject.not_after] = [years.start, years.end].map(|year| date_time_ymd(year, 1, 1));
        Self::save(&subject.signed_by(&key, &authority).unwrap().pem(), &key, &authority.pem())
    }

    /// `openssl req -x509` marks one as a CA unless told not to.
    pub fn self_signed(host: &str, marked_as_ca: bool) -> Self {
        let (mut subject, key) = (CertificateParams::new([host.to_owned()]).unwrap(), KeyPair::generate().unwrap());
        subject.is_ca = if marked_as_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
        let pem = subject.self_signed(&key).unwrap().pem();
        Self::save(&pem, &key, &pem)
    }

    fn save(chain: &str, key: &KeyPair, root: &str) -> Self {
        let files = Self(TempDir::new().unwrap());
        for (path, pem) in [(files.chain(), chain), (files.key(), &key.serialize_pem()), (files.root(), root)] {
            fs::write(path, pem).unwrap();
        }
        files
    }

    pub fn chain(&self) -> String {
        self.file("chain")
    }

    pub fn key(&self) -> String {
        self.file("key")
    }

    pub fn root(&self) -> String {
        self.file("root")
    }

    fn file(&self, name: &str) -> String {
        format!("{}/{name}.pem", self.0.path().display())
    }
}
