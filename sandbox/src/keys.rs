//! Signing keys and certificates. Each is generated at its first use, once for the whole process.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use serde_json::Value;
use tokio_rustls::rustls::{ServerConfig, crypto::aws_lc_rs};

/// An RS256 key.
pub(crate) struct SigningKey {
    pub pem: String,
    pub public: Jwk,
    private: EncodingKey,
}

impl SigningKey {
    /// The process's key of this name.
    pub fn named(name: &str) -> Arc<Self> {
        static KEYS: Mutex<BTreeMap<String, Arc<SigningKey>>> = Mutex::new(BTreeMap::new());
        KEYS.lock().entry(name.into()).or_insert_with(|| Arc::new(Self::generate())).clone()
    }

    fn generate() -> Self {
        let pair = KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, rcgen::RsaKeySize::_2048);
        let pem = pair.expect("aws-lc generates RSA keys").serialize_pem();
        let private = EncodingKey::from_rsa_pem(pem.as_bytes()).expect("the key was just generated");
        let public = Jwk::from_encoding_key(&private, Algorithm::RS256).expect("an RSA key has a public half");
        Self { pem, public, private }
    }

    pub fn sign(&self, key_id: &str, claims: &Value) -> String {
        let mut header = Header::new(Algorithm::RS256);
        header.kid = Some(key_id.into());
        jsonwebtoken::encode(&header, claims, &self.private).expect("an RSA key signs any JSON")
    }

    /// The claims of a token that this key signed. Times are left to the caller, who has the sandbox's clock.
    pub fn verify(&self, token: &str) -> Option<Value> {
        let mut validation = Validation::new(Algorithm::RS256);
        validation.validate_exp = false;
        validation.validate_aud = false;
        let key = DecodingKey::from_jwk(&self.public).ok()?;
        jsonwebtoken::decode(token, &key, &validation).ok().map(|token| token.claims)
    }
}

/// A certificate authority, and a server configuration with its certificate for loopback.
pub(crate) struct Tls {
    pub ca_pem: String,
    pub server: Arc<ServerConfig>,
}

pub(crate) static TLS: LazyLock<Tls> =
    LazyLock::new(|| generate_tls().expect("the certificates' parameters are fixed"));

fn generate_tls() -> Result<Tls, Box<dyn std::error::Error>> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "Fleetward sandbox CA");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let mut leaf = CertificateParams::new(["localhost", "127.0.0.1", "::1"].map(String::from))?;
    leaf.distinguished_name.push(DnType::CommonName, "Fleetward sandbox");
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let chain = vec![leaf.signed_by(&key, &authority)?.der().clone()];

    let server = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key.serialize_der().try_into()?)?;
    Ok(Tls { ca_pem: authority.pem(), server: Arc::new(server) })
}
