variable "password" {
  type      = string
  ephemeral = true
}

resource "proxmox_storage_pbs" "vault" {
  id        = "vault"
  server    = "pbs.example.com"
  datastore = "main"

  username            = "backup@pbs"
  password_wo         = var.password
  password_wo_version = 1
}
