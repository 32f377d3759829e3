resource "proxmox_guest_file" "environment" {
  vm_id   = 100
  path    = "/etc/environment"
  content = "DATABASE_HOST=192.0.2.20\n"
}

variable "database_password" {
  type      = string
  ephemeral = true
}

# Reaches neither the plan nor the state.
resource "proxmox_guest_file" "password" {
  vm_id              = 100
  path               = "/etc/app/database-password"
  content_wo         = var.database_password
  content_wo_version = 1
  group              = "www-data"
  mode               = "0640"
}
