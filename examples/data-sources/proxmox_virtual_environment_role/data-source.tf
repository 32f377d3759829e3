data "proxmox_virtual_environment_role" "example" {
  role_id = "PVEAuditor"
}
