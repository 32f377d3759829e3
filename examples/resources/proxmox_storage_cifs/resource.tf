variable "password" {
  type      = string
  ephemeral = true
}

resource "proxmox_storage_cifs" "office" {
  id      = "office"
  server  = "nas.example.com"
  share   = "proxmox"
  content = ["backup", "iso"]

  username            = "proxmox"
  password_wo         = var.password
  password_wo_version = 1
}
