data "proxmox_virtual_environment_user" "example" {
  user_id = "root@pam"
}
