data "proxmox_hardware_mapping_dir" "media" {
  name = "media"
}
