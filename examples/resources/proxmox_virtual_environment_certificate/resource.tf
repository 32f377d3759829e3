variable "certificate" {
  type = string
}

variable "private_key" {
  type      = string
  ephemeral = true
}

resource "proxmox_virtual_environment_certificate" "pve1" {
  node_name      = "pve1"
  certificate    = var.certificate
  private_key_wo = var.private_key
}
