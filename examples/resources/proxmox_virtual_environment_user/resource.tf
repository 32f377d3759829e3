variable "password" {
  type      = string
  ephemeral = true
}

resource "proxmox_virtual_environment_user" "operator" {
  user_id = "operator@pve"
  comment = "Runs the nightly jobs"

  password_wo         = var.password
  password_wo_version = 1
}
