variable "secret" {
  type      = string
  ephemeral = true
}

resource "proxmox_realm_openid" "sso" {
  realm          = "sso"
  issuer_url     = "https://sso.example.com"
  username_claim = "email"
  autocreate     = true

  client_id             = "proxmox"
  client_key_wo         = var.secret
  client_key_wo_version = 1
}
