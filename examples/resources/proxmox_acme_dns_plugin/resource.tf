variable "token" {
  type      = string
  ephemeral = true
}

resource "proxmox_acme_dns_plugin" "cloudflare" {
  plugin = "cloudflare"
  api    = "cf"

  data_wo         = { CF_Token = var.token }
  data_wo_version = 1
}
