data "proxmox_virtual_environment_group" "example" {
  group_id = "operators"
}
